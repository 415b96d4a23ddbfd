"""A filter bank that starts as a mel spectrogram, and learns with the classifier."""

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxaudio.augment.waveform import Wave
from jaxaudio.dsp import filterbank
from jaxaudio.frontends.basic import Mel

# Adam moves a weight by about 0.001 a step, which would leave the filters where they began.
_PACE = 5.0


class Adaptive(Mel):
    """Gaussian filters whose power is averaged over time (Dörfler and others, 2018).

    Attributes:
        learn: Whether each filter's centre, bandwidth and averaging length are trained. The last
            two stay between half and twice their first values.
    """

    learn: bool = True

    @nn.nowrap
    def first(self) -> filterbank.Bank:
        return filterbank.match_mel(self.edges_hz(), sample_rate=self.sample_rate, n_fft=self.n_fft)

    @nn.compact
    def filters(self) -> filterbank.Bank:
        first = self.first()
        if not self.learn:
            return first
        centre, bandwidth, averaging = (
            _PACE * self.param(name, nn.initializers.zeros, (self.bands,)).astype(jnp.float32)
            for name in ("centre", "bandwidth", "averaging")
        )
        return filterbank.Bank(
            jnp.clip(first.centre_hz + 2 * centre * first.bandwidth_hz, 0, self.sample_rate / 2),
            first.bandwidth_hz * filterbank.MOST_GROWTH ** jnp.tanh(bandwidth),
            first.averaging_s * filterbank.MOST_GROWTH ** jnp.tanh(averaging),
        )

    def power(self, wave: Wave) -> Float[Array, "frames bands"]:
        self.check(wave)
        per_hz = filterbank.power(
            wave.astype(jnp.float32),
            self.filters(),
            like=self.first(),
            sample_rate=self.sample_rate,
            hop=self.hop,
        )
        return (
            per_hz * 3 / 8 * float(self.n_fft**2)
        )  # As a mel spectrogram with a Hann window scales it.
