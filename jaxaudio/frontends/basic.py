"""The usual front ends: the samples themselves, and spectrograms with their channels last."""

import math

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jaxaudio.augment.waveform import Wave
from jaxaudio.dsp import nsgt, spectral

Image = Float[Array, "frames bands 1"]


def unit_peak(wave: Wave) -> Wave:
    return wave / jnp.maximum(jnp.abs(wave).max(), 1e-10)


def standard_db(power: Float[Array, "frames bands"]) -> Float[Array, "frames bands"]:
    """Decibels, scaled to mean 0 and SD 1."""
    db = spectral.power_to_db(power)
    return nn.standardize(db - db.max(), axis=(0, 1))


class Raw(nn.Module):
    """The samples themselves."""

    sample_rate: int

    def __call__(self, wave: Wave) -> Float[Array, "samples 1"]:
        return wave[:, None]


class _Decibels(nn.Module):
    """What `power` returns, in decibels.

    Attributes:
        standardize: Whether to scale to mean 0 and SD 1. Each clip uses its own statistics, so
            nothing passes between clips and the recording level does not matter.
    """

    sample_rate: int
    hop: int = 256
    standardize: bool = True

    def __call__(self, wave: Wave) -> Image:
        if self.standardize:  # The peak first, or the decibel floor would flatten a quiet clip.
            return standard_db(self.power(unit_peak(wave)))[..., None]
        return spectral.power_to_db(self.power(wave))[..., None]

    def power(self, wave: Wave) -> Float[Array, "frames bands"]:
        raise NotImplementedError


class Stft(_Decibels):
    """A spectrogram with evenly spaced bins."""

    n_fft: int = 2048

    @nn.nowrap
    def check(self, wave: Wave) -> None:
        spectral.check_hop("hop", self.hop, self.n_fft)
        spectral.check_window("n_fft", self.n_fft, len(wave))

    def power(self, wave: Wave) -> Float[Array, "frames bands"]:
        self.check(wave)
        return spectral.spectrogram(wave, n_fft=self.n_fft, hop=self.hop)


class Mel(Stft):
    """A mel spectrogram, by default up to half the sample rate."""

    bands: int = 256
    low_hz: float = 0.0
    high_hz: float | None = None

    @nn.nowrap
    def edges_hz(self) -> Float[np.ndarray, " edges"]:
        top = spectral.top_hz(self.sample_rate, self.low_hz, self.high_hz)
        return spectral.mel_edges(self.bands, self.low_hz, top)

    def power(self, wave: Wave) -> Float[Array, "frames bands"]:
        filters = spectral.triangles(
            self.edges_hz(), sample_rate=self.sample_rate, n_fft=self.n_fft
        )
        return spectral.apply_filters(super().power(wave), filters)


class Pcen(Mel):
    """A mel spectrogram with per-channel energy normalisation in place of decibels."""

    time_constant_s: float = 0.4

    def __call__(self, wave: Wave) -> Image:
        # PCEN's usual constants are for samples as large as 32-bit integers.
        magnitude = 2.0**31 * spectral.root(self.power(unit_peak(wave)))
        frames = self.time_constant_s * self.sample_rate / self.hop
        image = spectral.pcen(magnitude, time_constant=frames)
        return (nn.standardize(image, axis=(0, 1)) if self.standardize else image)[..., None]


class ConstantQ(_Decibels):
    """Equally many bands in each octave, so that a change of pitch is a shift.

    Attributes:
        low_hz: By default near 32 Hz, and such that the bands number a multiple of 32. Pools drop
            their remainder, which could otherwise be the whole top octave.
    """

    bins_per_octave: int = 24
    low_hz: float | None = None
    high_hz: float | None = None

    def power(self, wave: Wave) -> Float[Array, "frames bands"]:
        top = spectral.top_hz(self.sample_rate, 0.0, self.high_hz)
        count = 32 * max(round(self.bins_per_octave * math.log2(top / 32) / 32), 1)
        bands = nsgt.constant_q_bands(
            sample_rate=self.sample_rate,
            low_hz=top / 2 ** (count / self.bins_per_octave)
            if self.low_hz is None
            else self.low_hz,
            high_hz=self.high_hz,
            bins_per_octave=self.bins_per_octave,
        )
        return nsgt.spectrogram(wave, *bands, sample_rate=self.sample_rate, hop=self.hop)
