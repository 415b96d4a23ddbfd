"""Sets calls into backgrounds, so that a head learns from what it will hear in the field.

Strangers, and decoys cut from the backgrounds, are set in just as calls are. So neither a cut's
edge, nor what is left of a clip's noise, nor being loud gives a class away.
"""

import functools
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import soxr
from jaxtyping import Array, Float

from jaxaudio.detection import cleaning, head, material
from jaxaudio.detection.cleaning import Call
from jaxaudio.detection.hearing import FRAMES_PER_PLACE, Wave
from jaxaudio.detection.material import SCENE_FRAMES, Piece, Taken
from jaxaudio.detection.stage import LEAST_SPEED_SD, MADE, MADE_SHARE, Rng, Stage, any_of
from jaxaudio.dsp import spectral

_CLIP_SHARE = 0.15  # Of the backgrounds are loose clips as they are, if there are any.
_SILENT_SHARE = 0.05
_ENDS_SHARE = 0.15  # Of the scenes are of a recording that begins or ends within them.
_AUDIBLE_DB, _LOUDEST_DB = 12.0, 60.0  # Of a call's `cleaning.clarity`.
_LEANING = 1.3  # Above 1, faint calls come more often than loud ones.
_RAW_SHARE = 0.35  # Of the calls keep some of what was heard with them.
_BOUT_SHARE = 0.15  # Of the calls are followed at once by another.
_ECHO_FRAMES = 24
_BLOCKS = 8  # Of a scene.
_COLOUR_DB, _COLOUR_KNOTS = 3.0, 8


class Style(NamedTuple):
    """How crowded a scene is, and how far from the recordings it may stray.

    Attributes:
        calls: The mean pause after a call, in frames.
        others: And after a stranger, and after a decoy.
        raise_db: How much clearer a call may be than it was.
        lower_db: And how much fainter. Cleaning costs a call about 2 dB.
        faintest_db: The least `cleaning.clarity` that a clearer call is brought down to.
        made_share: Of the backgrounds are imaginary, even if there are real ones.
        plain_share: Of a pool, at most, are pieces of the recordings with nothing added.
    """

    calls: float = 75.0
    others: float = 85.0
    raise_db: float = 14.0
    lower_db: float = 10.0
    faintest_db: float = 26.0
    made_share: float = MADE_SHARE
    plain_share: float = 0.3


LESSON = Style()
# Calls fill about a fortieth of its time. In the field they are rare, and then false alarms matter.
TRIAL = Style(
    calls=1200.0, others=600.0, raise_db=4.0, lower_db=-2.0, faintest_db=28.0, made_share=0.0
)


class Scene(NamedTuple):
    """A wave, its `head.CALL`s, and the parts that its calls and its background are from."""

    wave: Wave
    calls: np.ndarray
    parts: tuple[int, int]


def compose(stage: Stage, rng: Rng, parts: tuple[int, int], style: Style = LESSON) -> Scene:
    """Returns a scene with calls from the first of the `parts`, in a background from the second."""
    grid = stage.material.grid
    piece = _background(stage, rng, parts[1], style)
    background, calls = looped(piece, grid.hop, int(rng.integers(len(piece.wave))))
    sounds, place = np.zeros_like(background), FRAMES_PER_PLACE * grid.hop
    speed_sd = LEAST_SPEED_SD if style == TRIAL else stage.speed_sd

    def put(call: Call, wave: Wave, start: int) -> None:
        first, end = max(start, 0), min(start + len(wave), len(sounds))
        sounds[first:end] += _gain(rng, call, piece, style) * wave[first - start : end - start]

    if by_class := stage.calls.get(parts[0]):
        taken_up = calls[calls["sure"]]
        draw = functools.partial(_a_call, rng, by_class)
        for (call, labels), wave, start in _in_turn(rng, draw, style.calls, grid.hop, speed_sd):
            stop = start + len(wave)
            if not ((taken_up["start"] * place < stop) & (taken_up["stop"] * place > start)).any():
                put(call, wave, start)
                rows = material.as_calls(start, stop, call, labels, grid)
                calls = np.append(calls, _sure_if_inside(np.array(rows, head.CALL)))
    decoys = stage.decoys.get(parts[1], []) + stage.decoys.get(MADE, [])
    for others in filter(None, [stage.strangers, decoys]):
        draw = functools.partial(_another, rng, others)
        for (call, _), wave, start in _in_turn(rng, draw, style.others, grid.hop, speed_sd):
            put(call, wave, start)
    if rejected := stage.rejected.get(parts[0]):
        draw = functools.partial(_a_call, rng, [rejected])
        # A few of them, which may well be bad cuts of true calls, must not outweigh many calls.
        pause = style.calls * max(sum(map(len, by_class or [])) / len(rejected), 1)
        for (call, labels), wave, start in _in_turn(rng, draw, pause, grid.hop, speed_sd):
            put(call, wave, start)
            may_be = tuple({*range(len(stage.material.classes))} - {*labels})
            rows = material.as_calls(start, start + len(wave), call, may_be, grid)
            doubts = np.array([(*row[:-1], False) for row in rows], head.CALL)
            calls = np.append(calls, _sure_if_inside(doubts))

    if rng.random() < _SILENT_SHARE and style != TRIAL and not len(piece.calls):
        background = background * 0
    wave = np.array(_recorded(background, sounds, *_acoustics(rng, grid.hop)))
    if rng.random() < _ENDS_SHARE and style != TRIAL:
        first = max(rng.uniform(-0.8, 0.8), 0.0)
        end = min(first + rng.uniform(0.1, 1), 1.0)
        wave[: int(first * len(wave))], wave[int(end * len(wave)) :] = 0, 0
        calls = _sure_if_inside(calls, first, end)
    is_real = piece.stretch != MADE or parts[1] in stage.decoys
    return Scene(wave, calls, parts if is_real else (parts[0], MADE))


def looped(piece: Piece, hop: int, offset: int = 0) -> tuple[Wave, np.ndarray]:
    """Returns a scene's length of a piece that goes round and round, and the calls in that."""
    samples, place = SCENE_FRAMES * hop, FRAMES_PER_PLACE * hop
    wave = np.resize(np.roll(piece.wave - piece.wave.mean(), -offset), samples)
    firsts = np.arange(-offset, samples, len(piece.wave))[: head.MOST_CALLS] / place
    calls = np.tile(piece.calls, len(firsts))
    for end in ("start", "stop"):
        calls[end] += firsts.repeat(len(piece.calls))
    return wave, _sure_if_inside(calls)


def _a_call(rng: Rng, by_class: list[list[Taken]]) -> tuple[Call, tuple[int, ...]]:
    return any_of(rng, any_of(rng, by_class))[:2]


def _another(rng: Rng, others: list[Call]) -> tuple[Call, tuple[int, ...]]:
    return any_of(rng, others), ()


def _background(stage: Stage, rng: Rng, part: int, style: Style) -> Piece:
    quiet, marked, clips = stage.pieces.get(part, ([], [], []))
    if style != TRIAL and clips and rng.random() < _CLIP_SHARE:
        return any_of(rng, clips)
    real = [own for own in (quiet, marked) if own]
    is_real = real and rng.random() >= style.made_share
    return any_of(rng, any_of(rng, real) if is_real else stage.noises)


def _in_turn(
    rng: Rng, draw: Callable[[], tuple[Call, Any]], pause_frames: float, hop: int, speed_sd: float
) -> Iterator[tuple[tuple[Call, Any], Wave, int]]:
    """Yields sounds one after another through a scene: each, its varied wave and its start."""
    start = int(rng.exponential(pause_frames) * hop) - 16 * hop
    while start < SCENE_FRAMES * hop:
        drawn = draw()
        kept = rng.random() * (rng.random() < _RAW_SHARE)
        speed = np.exp(speed_sd * rng.standard_normal())
        wave = soxr.resample(drawn[0].clean + np.float32(kept) * drawn[0].rest, speed, 1, "QQ")
        if start + len(wave) > 0:
            yield drawn, wave, start
        pause = rng.exponential(2 if rng.random() < _BOUT_SHARE else pause_frames)
        start += max(len(wave), hop) + int(pause * hop)


def _gain(rng: Rng, call: Call, piece: Piece, style: Style) -> float:
    """Returns a gain that leaves a call audible, and not much clearer than it ever was."""
    own_db = 10 * np.log10(call.clarity + 1e-9)
    least_db = np.clip(own_db - style.lower_db, _AUDIBLE_DB, style.faintest_db)
    most_db = np.clip(own_db + style.raise_db, least_db + 2, _LOUDEST_DB)
    wanted_db = least_db + (most_db - least_db) * rng.random() ** _LEANING
    return np.sqrt(10 ** (wanted_db / 10) / (cleaning.clarity(call.spectrum, piece.floor) + 1e-30))


def _sure_if_inside(calls: np.ndarray, first: float = 0.0, end: float = 1.0) -> np.ndarray:
    """Returns the calls between two shares of a scene. One that is mostly outside is not sure."""
    places = SCENE_FRAMES / FRAMES_PER_PLACE
    calls = calls[(calls["stop"] > first * places) & (calls["start"] < end * places)]
    lengths = calls["stop"] - calls["start"]
    calls["start"], calls["stop"] = (
        calls[at].clip(first * places, end * places) for at in ("start", "stop")
    )
    calls["sure"] &= calls["stop"] - calls["start"] > np.minimum(0.6 * lengths, 16)
    return calls


def _acoustics(rng: Rng, hop: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Draws an echo, and the decibels at some frequencies of the distance and of the microphone."""
    lags = np.arange(_ECHO_FRAMES * hop) / (_ECHO_FRAMES * hop)
    tail = rng.standard_normal(len(lags)) * 1e-3 ** (lags / rng.uniform(0.1, 1))
    echo = tail / np.linalg.norm(tail) * 10 ** (rng.uniform(-20, 3) / 20) * (rng.random() < 0.5)
    echo[0] = 1
    distance_db = -rng.uniform(0, 12) * rng.random() * np.linspace(-0.25, 0.75, _COLOUR_KNOTS)
    microphone_db = _COLOUR_DB * rng.standard_normal(_COLOUR_KNOTS)
    return (echo / np.linalg.norm(echo)).astype("f"), distance_db, microphone_db


@jax.jit
def _recorded(
    background: Float[Array, " samples"],
    sounds: Float[Array, " samples"],
    echo: Float[Array, " lags"],
    distance_db: Float[Array, " knots"],
    microphone_db: Float[Array, " knots"],
) -> Float[Array, " samples"]:
    # In overlapping blocks, since many short transforms are several times faster than one long one.
    kept, reach = len(sounds) // _BLOCKS, len(echo) // 6  # Of the colours' filters, on each side.
    size, before = kept + len(echo) + 2 * reach, len(echo) + reach
    shares = np.linspace(0, 1, size // 2 + 1, dtype=np.float32)

    def spectra(wave: Array) -> Array:
        return jnp.fft.rfft(spectral.frames(jnp.pad(wave, (before, reach)), size, kept))

    def gains(knots_db: Array, places: np.ndarray) -> Array:
        hats = np.maximum(
            1 - np.abs(places[:, None] * (len(knots_db) - 1) - range(len(knots_db))), 0
        )
        return hats.astype(np.float32) @ 10 ** (knots_db / 20)

    far = spectra(sounds) * (jnp.fft.rfft(echo, size) * gains(distance_db, shares))
    heard = (far + spectra(background)) * gains(microphone_db, np.sqrt(shares))
    return jnp.fft.irfft(heard, size)[:, before : before + kept].ravel()
