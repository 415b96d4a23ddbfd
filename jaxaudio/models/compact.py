"""The default recipe's network, and the linear one that follows a pretrained front end."""

import flax.linen as nn
from jaxtyping import Array, Float

from jaxaudio.errors import UserError
from jaxaudio.models import heads
from jaxaudio.models.blocks import ConvPool, StandardizeBands, he_uniform

Images = Float[Array, "batch frames bands channels"]
Logits = Float[Array, "batch classes"]
_NEAR_ZERO = nn.initializers.variance_scaling(0.02, "fan_in", "uniform")


class CompactNet(nn.Module):
    """Blocks that see small patterns anywhere, then one that sees all bands at once.

    It pools over time but never over frequency, since which band a sound is in tells species
    apart. It takes any number of frames, so it can train on crops and be tested on whole clips.

    Attributes:
        depth: The number of two-dimensional blocks.
        filters: The number of filters in the first. Each of the next two has twice as many.
        width: The number of filters that see all bands.
    """

    num_classes: int
    depth: int = 3
    pool: int = 2
    filters: int = 16
    width: int = 128
    head: str = "mean_max"
    dropout: float = 0.2

    @nn.compact
    def __call__(self, x: Float[Array, "batch *space channels"]) -> Logits:
        if x.ndim != 4:
            raise UserError("This network takes spectrograms. For waveforms, use --config=raw.")
        if self.depth and self.pool > max(x.shape[1:3]):
            raise UserError(
                f"config.model.pool is {self.pool}, more than the image's {x.shape[1]} frames and "
                f"{x.shape[2]} bands. Lower it."
            )
        for block in range(self.depth):
            count = self.filters * 2 ** min(block, 2)
            x = ConvPool(
                count, self.pool, padded=True, kernel_init=he_uniform, name=f"block{block}"
            )(x)
        x = x.reshape(*x.shape[:2], -1)
        x = ConvPool(self.width, 1, padded=True, kernel_init=he_uniform, name="all_bands")(x)
        x = heads.summarize(self.head, x)
        x = nn.Dropout(self.dropout, deterministic=not self.has_rng("dropout"))(x)
        return nn.Dense(self.num_classes, kernel_init=_NEAR_ZERO, name="logits")(x)


class Linear(nn.Module):
    """A linear model of the mean of an image's frames."""

    num_classes: int
    dropout: float = 0.5

    @nn.compact
    def __call__(self, x: Images) -> Logits:
        x = StandardizeBands(name="standardize")(x.mean(axis=1, keepdims=True)).reshape(len(x), -1)
        x = nn.Dropout(self.dropout, deterministic=not self.has_rng("dropout"))(x)
        return nn.Dense(self.num_classes, kernel_init=nn.initializers.zeros, name="logits")(x)
