"""soxr's resampling in jnp, for a detector that listens at a lower rate than its run's."""

import math

import jax
import jax.numpy as jnp
import numpy as np
import soxr
from jaxtyping import Array, Float

_REACH = 112  # soxr's filter ends within so many samples of the lower rate.
_EARLY = 32  # Samples of that rate.
_FINER = 8  # Between points so much closer than needed, so many give a polynomial exact to 1e-6.
_SPARE = 2  # Strides beyond each end.


def resample(wave: Float[Array, " samples"], old: int, new: int) -> Float[Array, " resampled"]:
    """Returns what `soxr.resample` does, from its own responses to clicks."""
    if old == new:
        return wave
    count = len(soxr.resample(np.zeros(len(wave), np.float32), old, new))
    # soxr drops what would ring before the start, so early samples have their own responses.
    early = min(math.ceil(_EARLY * max(old / new, 1)), len(wave))
    clicks = np.eye(early + math.ceil(_REACH * max(old / new, 1)), early, dtype=np.float32)
    start = soxr.resample(clicks, old, new)[:count] @ wave[:early]
    rest = _filtered(jnp.pad(wave[early:], (early, 0)), old, new, count)
    return jnp.pad(start, (0, count - len(start))) + rest


def _filtered(
    wave: Float[Array, " samples"], old: int, new: int, count: int
) -> Float[Array, " resampled"]:
    stride, phases = max(old // new, 1), 1 if old % new == 0 else _FINER
    reach = math.ceil(_REACH * max(old / new, 1))

    # The filtered wave on a grid of so many phases to a stride, from a little before it begins.
    delays = np.arange(phases)[:, None] * stride / phases - np.arange(-reach, reach + 1)
    filters = jnp.asarray(_response(delays, old, new)[:, None], jnp.float32)
    padding = [(reach + _SPARE * stride, reach + _SPARE * stride)]
    filtered = jax.lax.conv_general_dilated(wave[None, None], filters, [stride], padding)
    grid = filtered[0].T.ravel()
    if phases == 1:
        return grid[_SPARE : _SPARE + count]

    places, fractions = np.divmod((np.arange(count) * old / new / stride + _SPARE) * phases, 1)
    points = np.arange(phases) - (phases // 2 - 1)
    weights = np.stack([_lagrange(fractions, points, point) for point in points], axis=1)
    return (grid[places.astype(int)[:, None] + points] * weights.astype(np.float32)).sum(axis=1)


def _response(
    delays: Float[np.ndarray, "phases taps"], old: int, new: int
) -> Float[np.ndarray, "phases taps"]:
    """Returns soxr's output so many old samples after a click. It has no aliases to confuse."""
    seconds = math.ceil(_REACH / min(old, new))
    click = np.zeros(2 * seconds * old + old, np.float32)
    click[seconds * old] = 1
    reach = math.ceil(_REACH * max(new / old, 1))
    times = np.arange(-reach, reach + 1)
    heard = soxr.resample(click, old, new)[seconds * new + times]
    return np.stack([np.sinc(own[:, None] * new / old - times) @ heard for own in delays])


def _lagrange(x: Float[np.ndarray, " n"], points: np.ndarray, point: np.integer) -> np.ndarray:
    """Returns the polynomial that is 1 at `point`, and 0 at the other points."""
    others = points[points != point]
    return ((x[:, None] - others) / (point - others)).prod(axis=1)
