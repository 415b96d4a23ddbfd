"""The thesis's network with a decoder, so that it can learn from audio without labels first."""

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxaudio.dsp import spectral
from jaxaudio.errors import UserError
from jaxaudio.models.convnet import ConvNet

_MOST_BINS = 128


class Autoencoder(ConvNet):
    """Decodes, from each step of the last block, the log spectrum of the samples that made it.

    So it reconstructs the waveform up to phase, which max-pools have thrown away.
    """

    @nn.compact
    def unlabelled_loss(self, x: Float[Array, "batch *space 1"]) -> Float[Array, " batch"]:
        if x.ndim != 3:
            raise UserError("The autoencoder takes waveforms. Set config.frontend.name=raw.")
        code = self.encode(x)
        steps = code.shape[1]
        span = self.pool ** (self.depth - self.unpooled_for(x.shape[1]))
        start = (x.shape[1] - steps * span) // 2
        pieces = x[:, start : start + steps * span, 0].reshape(len(x), steps, span)
        power = jnp.abs(jnp.fft.rfft(pieces.astype(jnp.float32) * spectral.hann(span))) ** 2
        bins = min(_MOST_BINS, max(span // 2, 1))
        power = power[..., -(power.shape[-1] // bins * bins) :].reshape(len(x), steps, bins, -1)
        target = jnp.log10(power.mean(axis=-1) + 1e-4) / 2
        decoded = nn.Dense(bins, name="decoded")(nn.relu(nn.Dense(256, name="decoder")(code)))
        return ((decoded - target) ** 2).mean(axis=(1, 2))
