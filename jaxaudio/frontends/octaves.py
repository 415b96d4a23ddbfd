"""Constant-Q frames for music, and a complex autoencoder's magnitudes of them."""

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxaudio.augment.waveform import Wave
from jaxaudio.dsp import nsgt, spectral
from jaxaudio.models.complex import ComplexAutoencoder
from jaxaudio.models.pairs import ConstantQPairs

TOP = 2093 / 4410  # Of the sample rate. At 4,410 Hz, five octaves run from C2 to C7.
_FLOOR = 1e-3  # Of the loudest magnitude.


class Octaves(nn.Module):
    """Constant-Q magnitudes just below half the sample rate, with each frame standardised.

    Attributes:
        exponent: Of the magnitudes. Below 1, soft notes and high partials count for more.
    """

    sample_rate: int
    hop: int = 200
    octaves: int = 5
    bins_per_octave: int = 24
    exponent: float = 0.5

    @property
    def bands(self) -> int:
        return self.octaves * self.bins_per_octave

    def __call__(self, wave: Wave) -> Float[Array, "frames bands 1"]:
        return self.standardize(self.power(wave))[..., None]

    @nn.nowrap
    def power(self, wave: Wave) -> Float[Array, "frames bands"]:
        top = TOP * self.sample_rate
        bands = nsgt.constant_q_bands(
            sample_rate=self.sample_rate,
            low_hz=top / 2**self.octaves,
            high_hz=top,
            bins_per_octave=self.bins_per_octave,
        )
        return nsgt.spectrogram(wave, *bands, sample_rate=self.sample_rate, hop=self.hop)

    @nn.nowrap
    def standardize(self, power: Float[Array, "frames bands"]) -> Float[Array, "frames bands"]:
        """Scales each frame.

        One far below the loudest fades to 0, and is not raised to their level.
        """
        x = (jnp.maximum(power, 0) / (jax.lax.stop_gradient(power.max()) + 1e-20) + _FLOOR**2) ** (
            self.exponent / 2
        )
        return (x - x.mean(axis=1, keepdims=True)) / (
            spectral.root(x.var(axis=1, keepdims=True)) + _FLOOR**self.exponent / 4
        )


class Magnitudes(Octaves):
    """A front end: the autoencoder's log magnitudes for every `stride`-th constant-Q patch.

    Only `train.pretrain_epochs` changes its weights; labels never do.
    """

    frames: int = 8
    stride: int = 2
    transpose: int = 12
    shift: int = 2
    bases: int = 128

    def setup(self) -> None:
        self.pairs = ConstantQPairs(self.bands, self.frames, self.transpose, self.shift)
        self.autoencoder = ComplexAutoencoder(self.pairs, self.bases, 2, 0.0, draws=8)

    def __call__(self, wave: Wave) -> Float[Array, "patches bases 1"]:
        magnitudes = self.autoencoder.magnitudes(self.pairs.items(self._image(wave), self.stride))
        return nn.standardize(jnp.log(jax.lax.stop_gradient(magnitudes) + 0.03), (0, 1))[..., None]

    def unlabelled_loss(self, wave: Wave) -> Float[Array, ""]:
        return self.autoencoder.unlabelled_loss(self._image(wave)[None])[0]

    def _image(self, wave: Wave) -> Float[Array, "frames bands"]:
        spectral.check_window("frames", self.pairs.span, 1 + len(wave) // self.hop, "frames")
        return Octaves.__call__(self, wave.astype(jnp.float32))[..., 0]
