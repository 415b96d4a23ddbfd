"""How far a representation moves when a clip is changed a little."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray, Shaped
from scipy.spatial import distance

from jaxaudio.augment.waveform import Wave, window
from jaxaudio.dsp import vocoder


class Change(NamedTuple):
    """A family of changes, `apply(key, wave, amount)`, which start from amount 0."""

    unit: str
    amounts: tuple[float, ...]
    apply: Callable[[PRNGKeyArray, Array, Array], Array]


def changes(sample_rate: int, samples: int) -> dict[str, Change]:
    """Returns the changes to try, each with five amounts.

    They are a factor of two or more apart, and the fourth is a moderate one.
    """
    n_fft = window(sample_rate)

    def shift(_: PRNGKeyArray, wave: Wave, ms: Array) -> Wave:
        return jnp.roll(wave, jnp.round(ms * sample_rate / 1000).astype(int))

    def gain(_: PRNGKeyArray, wave: Wave, percent: Array) -> Wave:
        return wave * (1 + percent / 100)

    def pitch(_: PRNGKeyArray, wave: Wave, semitones: Array) -> Wave:
        return vocoder.pitch_shift(wave, semitones, highest=2.0, n_fft=n_fft)

    def stretch(_: PRNGKeyArray, wave: Wave, percent: Array) -> Wave:
        return vocoder.time_stretch(wave, 1 + percent / 100, n_fft=n_fft)

    def noise(key: PRNGKeyArray, wave: Wave, percent: Array) -> Wave:
        return wave + percent / 100 * wave.std() * jax.random.normal(key, wave.shape)

    steps = np.ceil(samples * np.array([0.0004, 0.002, 0.01, 0.05, 0.25]))
    return {
        "shift": Change("ms", tuple((1000 * steps / sample_rate).tolist()), shift),
        "gain": Change("%", (3.0, 6.0, 12.0, 25.0, 50.0), gain),
        "pitch": Change("semitone", (0.125, 0.25, 0.5, 1.0, 2.0), pitch),
        "stretch": Change("%", (1.25, 2.5, 5.0, 10.0, 20.0), stretch),
        "noise": Change("% of the clip's level", (0.3, 1.0, 3.0, 10.0, 30.0), noise),
    }


def class_distance(
    features: Float[np.ndarray, "clips features"], labels: Shaped[np.ndarray, " clips"]
) -> float:
    """Returns the median distance between clips of different classes."""
    distances = distance.squareform(distance.pdist(features))
    return float(np.median(distances[labels[:, None] != labels]))


def measure(
    before: Float[np.ndarray, "clips features"],
    after: Float[np.ndarray, "clips features"],
    *,
    amount: float,
    norms: Float[np.ndarray, " clips"],
    between_classes: float,
) -> dict[str, float]:
    """Quantiles of `|after - before| / (amount * |clip|)`, and the median `displacement`.

    The largest is a lower bound on the stability constant. Rescaling a representation rescales
    them, but not the displacement, which is a share of the distance `between_classes`.
    """
    moved = np.linalg.norm(after - before, axis=1)
    median, p95, most = np.quantile(moved / (abs(amount) * norms), [0.5, 0.95, 1])
    displacement = np.median(moved) / between_classes if between_classes else np.nan
    return {"median": median, "p95": p95, "max": most, "displacement": displacement}
