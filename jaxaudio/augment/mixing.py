"""Mixtures of two examples. Each also returns the first one's share, for mixing their labels."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray
from scipy import stats

from jaxaudio.augment.waveform import Wave, power

Example = Float[Array, "*shape"]


def mixup(
    key: PRNGKeyArray, x: Example, other: Example, *, low: float, high: float, sample_rate: int
) -> tuple[Example, Float[Array, ""]]:
    """A weighted mean (Zhang and others, 2018). The amount is the Beta distribution's alpha."""
    if not 0 < low <= high:
        raise ValueError("alpha must be above 0")
    # From a table, since drawing from a Beta distribution in a program takes a slow loop.
    alphas = np.linspace(low, high, 8)[:, None]
    table = stats.beta.ppf((np.arange(128) + 0.5) / 128, alphas, alphas).ravel()
    share = jnp.asarray(table, jnp.float32)[(jax.random.uniform(key) * len(table)).astype(int)]
    return share * x + (1 - share) * other, share


def between(
    key: PRNGKeyArray, x: Wave, other: Wave, *, low: float, high: float, sample_rate: int
) -> tuple[Wave, Float[Array, ""]]:
    """Between-class mixing (Tokozume and others, 2018), but by RMS. The amount is the share.

    The two are heard in that proportion, however loud each was recorded.
    """
    if not 0 <= low <= high <= 1:
        raise ValueError("a share must be between 0 and 1")
    share = jax.random.uniform(key, (), minval=low, maxval=high)
    own, others = (jnp.sqrt(power(wave)) + 1e-10 for wave in (x, other))
    weight = share * others / (share * others + (1 - share) * own)
    return (weight * x + (1 - weight) * other) / jnp.hypot(weight, 1 - weight), share
