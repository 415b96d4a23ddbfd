"""Gabor and mel scattering as front ends."""

import math

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jaxaudio.augment.waveform import Wave
from jaxaudio.dsp import scattering, spectral
from jaxaudio.frontends.basic import standard_db, unit_peak

_WINDOW_S, _SECOND_WINDOW_S = 0.016, 0.2
_MOST_FRAMES, _MOST_ROWS, _MEL_BANDS = 160, 256, 64


class GaborScattering(nn.Module):
    """The three outputs as channels of one image, each in standardised decibels.

    Attributes:
        layers: 1 keeps the spectrogram alone, to compare with.
        window: In samples. By default about 16 ms, and at most an eighth of the clip.
        stride: Its hop; by default a quarter of it, which passes modulations up to about 125 Hz.
        second_window: In frames. By default 0.2 s, and at most a quarter of the clip.
        frames: The image's length; by default the first layer's, up to 160.
    """

    sample_rate: int
    layers: int = 2
    window: int | None = None
    stride: int | None = None
    second_window: int | None = None
    frames: int | None = None

    def __call__(self, wave: Wave) -> Float[Array, "frames rows channels"]:
        usual = min(_WINDOW_S * self.sample_rate, len(wave) / 8)
        window = self.window or 2 ** max(round(math.log2(usual)), 3)
        hop = self.stride or max(window // 4, 1)
        frames = (len(wave) - window) // hop + 1
        second = self.second_window or max(
            min(round(_SECOND_WINDOW_S * self.sample_rate / hop), frames // 4), 4
        )
        outputs = scattering.scatter(
            unit_peak(wave),
            window=window,
            stride=hop,
            second_window=second,
            second_stride=max(second // 5, 1),
            second_average=5,
            bands=self.filters(window),
        )
        rows = min(outputs.spectrogram.shape[1], _MOST_ROWS)
        shape = self.frames or min(frames, _MOST_FRAMES), rows
        kept = outputs if self.layers == 2 else outputs[:1]
        return jnp.stack([standard_db(jax.image.resize(x, shape, "linear") ** 2) for x in kept], -1)

    @nn.nowrap
    def filters(self, window: int) -> Float[np.ndarray, "bins bands"] | None:
        return None


class MelScattering(GaborScattering):
    """With mel bands between the layers: by default 64, or fewer for a short window."""

    mel_bands: int | None = None

    @nn.nowrap
    def filters(self, window: int) -> Float[np.ndarray, "bins bands"] | None:
        bands = self.mel_bands or min(_MEL_BANDS, window // 4)
        filters = spectral.mel_filters(sample_rate=self.sample_rate, n_fft=window, bands=bands)
        return spectral.unit_sum(filters)
