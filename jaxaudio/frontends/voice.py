"""The front end of Schlüter and Grill's singing-voice detector (2015)."""

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
from jaxtyping import Float

from jaxaudio.augment.waveform import Wave
from jaxaudio.dsp import scattering, spectral
from jaxaudio.frontends.basic import Image, Mel


class VoiceMel(Mel):
    """The logarithm of mean magnitudes in mel bands, without padding."""

    n_fft: int = 1024
    hop: int = 315
    bands: int = 80
    low_hz: float = 27.5
    high_hz: float | None = 8000.0
    standardize: bool = False

    @nn.nowrap
    def triangles(self) -> Float[np.ndarray, "bins bands"]:
        top = spectral.top_hz(self.sample_rate, self.low_hz, self.high_hz)
        edges_hz = np.geomspace(700 + self.low_hz, 700 + top, self.bands + 2) - 700  # HTK's mels.
        filters = spectral.triangles(edges_hz, sample_rate=self.sample_rate, n_fft=self.n_fft)
        return spectral.unit_sum(filters)

    def __call__(self, wave: Wave) -> Image:
        self.check(wave)
        magnitude = scattering.layer(wave, np.hanning(self.n_fft).astype(np.float32), self.hop)
        bands = spectral.apply_filters(magnitude, self.triangles())
        image = jnp.log(jnp.maximum(bands, 1e-7))
        return (nn.standardize(image, axis=(0, 1)) if self.standardize else image)[..., None]
