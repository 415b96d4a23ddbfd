"""The built-in ear's network. Stored runs rest on exactly this, so a change needs a new class."""

from typing import NamedTuple

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxaudio import kernels
from jaxaudio.models.blocks import ConvPool, he_uniform

FRAMES_PER_STEP = 8
_BLOCKS = ((16, 2), (32, 2), (64, 1), (64, 2))  # Each one's filters and pool.
_DILATIONS = (1, 2)
_WIDTH = 256
_INNER_WIDTH = 256
FEATURES = 768


class Heard(NamedTuple):
    """What the network makes of every `FRAMES_PER_STEP` frames.

    Attributes:
        patterns: The output of the last two-dimensional block, which sees a few frames and bands.
        features: The output of the last layer, which sees all bands and about 70 frames.
        calling: The log-odds that an animal is calling.
    """

    patterns: Float[Array, "*batch steps patterns"]
    features: Float[Array, "*batch steps features"]
    calling: Float[Array, "*batch steps"]


class EarNet(nn.Module):
    """Blocks that see small patterns anywhere, then layers that see all bands and a long time."""

    form: kernels.Form | None = None

    @nn.compact
    def __call__(self, x: Float[Array, "batch frames bands channels"]) -> Heard:
        for block, (filters, pool) in enumerate(_BLOCKS):
            options = {"form": self.form, "padded": True, "kernel_init": he_uniform}
            x = ConvPool(filters, pool, name=f"block{block}", **options)(x)  # type: ignore[arg-type]
        patterns = x.reshape(*x.shape[:2], -1)
        x = nn.Dense(_WIDTH, name="all_bands")(patterns)
        for block, dilation in enumerate(_DILATIONS):
            y = with_neighbours(nn.LayerNorm(name=f"norm{block}")(x), dilation)
            y = nn.relu(nn.Dense(_INNER_WIDTH, name=f"context{block}")(y))
            x += nn.Dense(_WIDTH, name=f"back{block}")(y)
        x = nn.LayerNorm(name="norm")(x)
        features = nn.relu(nn.Dense(FEATURES, name="features")(x))
        return Heard(patterns, features, nn.Dense(1, name="calling")(x)[..., 0])


def with_neighbours(
    x: Float[Array, "batch steps width"], distance: int
) -> Float[Array, "batch steps wider"]:
    """Returns each step's values between those of the steps so far before and after it."""
    padded = jnp.pad(x, ((0, 0), (distance, distance), (0, 0)))
    return jnp.concatenate([padded[:, : x.shape[1]], x, padded[:, 2 * distance :]], axis=-1)
