"""When an imaginary animal calls, and how pitch and loudness move within its calls and notes."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jaxaudio.synthesis.draws import Draws
from jaxaudio.synthesis.species import Species

RATE = 16_000  # Seconds and hertz are stated for this. Play it at any rate, for whales or for bats.
STEP = 16  # Samples between the points of a performance.
MOST_CALLS = 16
_LEAST_HEARD = 0.7  # Of one call, or of the clip if that is shorter.
_RELEASE_S = 0.008

Course = Float[Array, " steps"]


class Calls(NamedTuple):
    """Where calls lie in a wave, in samples. One that is not heard starts where it stops."""

    starts: Float[Array, "*animals calls"]
    stops: Float[Array, "*animals calls"]


class Performance(NamedTuple):
    """What an animal does at every `STEP`-th sample.

    Attributes:
        octaves: The pitch, above the animal's usual one.
        progress: How much of the present call is over, from 0 to 1.
    """

    amplitude: Course
    octaves: Course
    progress: Course


def perform(draw: Draws, animal: Species, samples: int) -> tuple[Performance, Calls]:
    """Returns a bout of which at least one call is heard."""
    starts_s, lengths_s = _bout(draw, animal, samples / RATE)
    t = jnp.arange(samples // STEP + 2) * STEP / RATE
    is_begun = t[:, None] >= jnp.where(lengths_s > 0, starts_s, jnp.inf)
    call = jnp.where(is_begun, jnp.arange(MOST_CALLS), 0).max(axis=1)
    since_s, length_s = t - starts_s[call], jnp.maximum(lengths_s[call], 1e-6)
    progress = jnp.clip(since_s / length_s, 0, 1)

    rise = since_s / (length_s * animal.times("attack", 0.005, 0.7))
    fall = (length_s - since_s) / jnp.maximum(_RELEASE_S, 0.1 * length_s)
    level_db = animal.times("loudness_depth", 0.7, 10.0) * course(
        animal.normal("loudness"), progress
    )
    level_db -= animal.times("decay", 0.5, 45.0) * progress
    unevenness = animal.times("unevenness", 0.02, 0.5)
    level_db += 10 * unevenness * draw.normal(MOST_CALLS)[call]
    amplitude = _ramp(rise) * _ramp(fall) * 10 ** (level_db / 20)

    octaves = animal.times("contour_depth", 0.004, 0.6) * course(animal.normal("contour"), progress)
    octaves += 0.3 * unevenness * draw.normal(MOST_CALLS)[call]
    note_amplitude, note_octaves = _notes(draw, animal, since_s, progress)
    has_notes = animal.has("notes", 0.45)
    amplitude *= jnp.where(has_notes, note_amplitude, 1)
    octaves += jnp.where(has_notes, note_octaves, 0)

    ends = jnp.clip(jnp.stack([starts_s, starts_s + lengths_s]) * RATE, 0, samples)
    return Performance(amplitude, octaves, progress), Calls(*ends)


def course(points: Float[Array, " knots"], progress: Float[Array, " n"]) -> Float[Array, " n"]:
    """Returns a smooth path through evenly spaced points."""
    distances = jnp.abs(progress[:, None] * (len(points) - 1) - jnp.arange(len(points)))
    # As a sum of products under vmap, jaxlib 0.10.2's CPU code can mix up the examples.
    return jnp.matmul(_ramp(1 - distances), points, precision="highest")


def _bout(
    draw: Draws, animal: Species, seconds: float
) -> tuple[Float[Array, " calls"], Float[Array, " calls"]]:
    """Returns each call's start and length in seconds. The length is 0 if it is not made."""
    unevenness, usual_s = animal.times("unevenness", 0.02, 0.5), animal.times("length", 0.05, 2.5)
    lengths = usual_s * jnp.exp(0.5 * unevenness * draw.normal(MOST_CALLS))
    gaps = animal.times("gap", 0.03, 0.7) * jnp.exp(unevenness * draw.normal(MOST_CALLS))
    starts, middle = jnp.cumsum(lengths + gaps) - lengths - gaps, MOST_CALLS // 2

    heard = _LEAST_HEARD * jnp.minimum(lengths[middle], seconds)
    place = draw.between(heard - lengths[middle], seconds - heard)
    most = (middle + 1) * animal.has("repeats", 0.5)
    before, after = draw.between(0, most), draw.between(0, most)
    turn = jnp.arange(MOST_CALLS) - middle
    return starts - starts[middle] + place, lengths * ((-before <= turn) & (turn <= after))


def _notes(
    draw: Draws, animal: Species, since_s: Course, progress: Course
) -> tuple[Course, Course]:
    """Returns the amplitude and the octaves of a call that is a run of notes."""
    period_s = jnp.minimum(
        animal.times("note_period", 0.02, 0.4), animal.times("length", 0.05, 2.5) / 2
    )
    count = since_s / period_s * jnp.exp(0.2 * animal.normal("acceleration") * (progress - 0.5))
    count += animal.times("unevenness", 0.02, 0.5) * 0.4 * wander(draw, len(count), 64)
    within = count % 1 / animal.between("note_duty", 0.15, 1.0)
    peak = animal.between("note_attack", 0.03, 0.8)
    amplitude = _ramp(2 * within / peak) * _ramp((1 - within) / (1 - peak))
    sweep = course(animal.normal("sweep"), jnp.minimum(within, 1))
    melody = animal.normal("melody")
    step = melody[count.astype(int) % len(melody)]
    depths = animal.times("sweep_depth", 0.01, 0.6), animal.times("melody_depth", 0.002, 0.5)
    return amplitude, depths[0] * sweep + depths[1] * step


def wander(draw: Draws, count: int, every: int) -> Float[Array, " count"]:
    """Returns noise that is drawn anew every so many points, with straight lines between."""
    return stretched(draw.normal(count // every + 2), every)[:count]


def stretched(points: Float[Array, " n"], factor: int) -> Float[Array, " longer"]:
    """Returns so many times more points, on the straight lines between these."""
    shares = np.arange(factor, dtype=np.float32) / factor
    return (points[:-1, None] * (1 - shares) + points[1:, None] * shares).ravel()


def _ramp(x: Float[Array, "*shape"]) -> Float[Array, "*shape"]:
    """Rises smoothly from 0 at 0 to 1 at 1."""
    x = jnp.clip(x, 0, 1)
    return x * x * (3 - 2 * x)
