"""Three networks that detect singing voice, after Schlüter and Grill (2015)."""

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxaudio import kernels
from jaxaudio.errors import UserError
from jaxaudio.models.blocks import StandardizeBands
from jaxaudio.models.convnet import InputTooSmall

# The channels of four convolutions, and the widths of the hidden dense layers.
_SIZES = {
    "large": ((64, 32, 128, 64), (256, 64)),
    "small-two": ((32, 16, 32, 16), (64, 16)),
    "small-one": ((32, 16, 32, 16), (32,)),
}
_LEAST = 25  # What two convolutions and a pool of 3, twice, reduce to 1.


class LeakyBlock(nn.Module):
    """A 3 x 3 convolution without padding, a max-pool, and leaky ReLU."""

    filters: int
    pool: int

    @nn.compact
    def __call__(self, x: Float[Array, "batch h w inputs"]) -> Float[Array, "batch ... filters"]:
        shape = 3, 3, x.shape[-1], self.filters
        kernel = self.param("kernel", nn.initializers.orthogonal(), shape)
        bias = self.param("bias", nn.initializers.zeros, (self.filters,))
        return nn.leaky_relu(kernels.conv_pool(x, kernel, bias, self.pool, relu=False))


class VoiceNet(nn.Module):
    """Two convolutions and a pool, twice, and dense layers with dropout before each.

    Attributes:
        size: `large`, `small-two` or `small-one`.
    """

    num_classes: int
    size: str = "small-two"

    @nn.compact
    def __call__(self, x: Float[Array, "batch *space channels"]) -> Float[Array, "batch classes"]:
        if self.size not in _SIZES:
            raise UserError(f"config.model.size is {self.size}. Use {', '.join(_SIZES)}.")
        if x.ndim != 4:
            raise UserError("The voice network needs a spectrogram. Change config.frontend.name.")
        if min(x.shape[1:3]) < _LEAST:
            raise InputTooSmall(
                f"The voice network needs {_LEAST} frames and bands, not {x.shape[1:3]}. Raise "
                "config.data.clip_seconds, or the front end's bands."
            )
        channels, widths = _SIZES[self.size]
        x = StandardizeBands(name="bands")(x)
        for block, count in enumerate(channels):
            x = LeakyBlock(count, 3 if block % 2 else 1, name=f"block{block}")(x)

        def dense(x: Array, width: int, name: str) -> Array:
            x = nn.Dropout(0.5, deterministic=not self.has_rng("dropout"))(x)
            return nn.Dense(width, kernel_init=nn.initializers.orthogonal(), name=name)(x)

        x = x.reshape(len(x), -1)
        for layer, width in enumerate(widths):
            x = nn.leaky_relu(dense(x, width, f"hidden{layer}"))
        # With the first logit fixed at 0, a softmax over two classes is one sigmoid.
        return jnp.pad(dense(x, self.num_classes - 1, "logits"), ((0, 0), (1, 0)))
