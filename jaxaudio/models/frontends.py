"""Front ends: from one clip's samples to the array that a classifier sees, channels last."""

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxaudio.dsp import spectral


class Raw(nn.Module):
    """The samples themselves."""

    sample_rate: int

    def __call__(self, wave: Float[Array, " samples"]) -> Float[Array, "samples 1"]:
        return wave[:, None]


class Mel(nn.Module):
    """A mel spectrogram in decibels.

    Attributes:
        standardize: Whether to scale to mean 0 and SD 1. Each clip uses its own statistics, so
            nothing passes between clips and the recording level does not matter.
    """

    sample_rate: int
    n_fft: int = 2048
    hop: int = 256
    bands: int = 256
    standardize: bool = True

    def __call__(self, wave: Float[Array, " samples"]) -> Float[Array, "frames bands 1"]:
        if self.standardize:  # First, or the decibel floor would flatten a quiet clip.
            wave = wave / jnp.maximum(jnp.abs(wave).max(), 1e-10)
        power = spectral.mel_spectrogram(
            wave, sample_rate=self.sample_rate, n_fft=self.n_fft, hop=self.hop, bands=self.bands
        )
        db = spectral.power_to_db(power)
        return (nn.standardize(db - db.max(), axis=(0, 1)) if self.standardize else db)[..., None]
