"""Mixtures of two examples. Each also returns the first one's share, for mixing their labels."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray
from scipy import stats

from jaxaudio.augment.waveform import Amount, Wave, power

Example = Float[Array, "*shape"]
_LOG_ALPHAS = np.linspace(np.log(1e-3), np.log(1e3), 65, dtype=np.float32)
_QUANTILES = 128


def mixup(
    key: PRNGKeyArray, x: Example, other: Example, *, low: Amount, high: Amount, sample_rate: int
) -> tuple[Example, Float[Array, ""]]:
    """Takes a weighted mean (Zhang and others, 2018).

    The amount is the Beta distribution's alpha.
    """
    alpha_draw, share_draw = jax.random.uniform(key, (2,))
    shares = jnp.asarray(_beta_quantiles())[(share_draw * _QUANTILES).astype(int)]
    row = (jnp.log(low + alpha_draw * (high - low)) - _LOG_ALPHAS[0]) / np.diff(_LOG_ALPHAS)[0]
    share = jnp.maximum(1 - jnp.abs(row - jnp.arange(len(shares))), 0) @ shares
    return share * x + (1 - share) * other, share


def between(
    key: PRNGKeyArray, x: Wave, other: Wave, *, low: Amount, high: Amount, sample_rate: int
) -> tuple[Wave, Float[Array, ""]]:
    """Mixes two waves by their RMS, after Tokozume and others (2018). The amount is the share.

    The two are heard in that proportion, however loud each was recorded.
    """
    share = jax.random.uniform(key, (), minval=low, maxval=high)
    own, others = (jnp.sqrt(power(wave)) + 1e-10 for wave in (x, other))
    weight = share * others / (share * others + (1 - share) * own)
    return (weight * x + (1 - weight) * other) / jnp.hypot(weight, 1 - weight), share


@functools.cache
def _beta_quantiles() -> Float[np.ndarray, "quantiles alphas"]:
    """Returns a table to draw from, since drawing a Beta variate in a program takes a slow loop."""
    levels, alphas = (np.arange(_QUANTILES)[:, None] + 0.5) / _QUANTILES, np.exp(_LOG_ALPHAS)
    return stats.beta.ppf(levels, alphas, alphas).astype(np.float32)
