"""The front ends of `default` and `raw`: one layout of bands, by a fixed or a learned transform."""

import math

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from jaxaudio.augment.waveform import Wave
from jaxaudio.dsp import spectral
from jaxaudio.frontends.basic import unit_peak

_RANGE_DB, _UNIT_DB, _CONTRAST_DB = 60.0, 15.0, 10.0
# The scale turns from linear to logarithmic here, but from 8 to 24 times below the top.
_CORNER_HZ, _CORNER_RATIOS = 1000.0, (8, 24)
_BANDS_PER_OCTAVE = 20
_LONGEST_WINDOW = 2**20
SILENT = -2.0  # The contrast of every band of a silent frame.


class Warped(nn.Module):
    """A spectrogram on a scale like the mel scale, but stretched to the top frequency.

    From 16 to 48 kHz it is nearly the mel scale. At 384 kHz it spends its bands on bats, where the
    mel scale would spend half of them on what people hear.

    Attributes:
        hop: A window is a power of two, and at least two hops and 128 cycles of the top frequency.
        bands: By default 20 to an octave, in eights: 64 up to 16 kHz, and 88 at 44.1 kHz.
    """

    sample_rate: int
    hop: int = 256
    bands: int | None = None
    low_hz: float = 0.0
    high_hz: float | None = None

    @property
    def window(self) -> int:
        top = spectral.top_hz(self.sample_rate, self.low_hz, self.high_hz)
        window = 2 ** math.ceil(math.log2(max(2 * self.hop, 128 * self.sample_rate / top)))
        if window > _LONGEST_WINDOW:
            raise ValueError(
                f"a window would be {window:,} samples; the limit is {_LONGEST_WINDOW:,}. Raise "
                "high_hz, lower hop, or lower config.data.sample_rate."
            )
        return window

    @nn.nowrap
    def edges_hz(self) -> Float[np.ndarray, " edges"]:
        top = spectral.top_hz(self.sample_rate, self.low_hz, self.high_hz)
        corner = top / np.clip(top / _CORNER_HZ, *_CORNER_RATIOS)
        bands = self.bands or 8 * round(_BANDS_PER_OCTAVE * math.log2(1 + top / corner) / 8)
        return np.geomspace(self.low_hz + corner, top + corner, bands + 2) - corner

    def __call__(self, wave: Wave) -> Float[Array, "frames bands channels"]:
        return level_and_contrast(self.power(centred(wave)))

    def power(self, wave: Wave) -> Float[Array, "frames bands"]:
        return self.band_power(wave, self.window, self.hop)

    @nn.nowrap
    def band_power(self, wave: Wave, window: int, hop: int) -> Float[Array, "frames bands"]:
        filters = self.filters(window, np.fft.rfftfreq(window, 1 / self.sample_rate))
        return spectral.apply_filters(spectral.spectrogram(wave, n_fft=window, hop=hop), filters)

    @nn.nowrap
    def filters(
        self, window: int, hz: Float[np.ndarray, " bins"]
    ) -> Float[np.ndarray, "bins bands"]:
        """Returns triangles. None is narrower than a window's bin, or it might be empty."""
        edges = self.edges_hz()
        widths = np.maximum((edges[2:] - edges[:-2]) / 2, self.sample_rate / window)
        heights = np.maximum(1 - np.abs(hz[:, None] - edges[1:-1]) / widths, 0)
        return spectral.unit_sum(heights.astype(np.float32))


class Taps(Warped):
    """A strided convolution of the waveform, of which every tap is learned.

    Its filters come in pairs whose squares are summed. They start as windowed sines and cosines.
    """

    @nn.compact
    def power(self, wave: Wave) -> Float[Array, "frames bands"]:
        taps = self.param("taps", lambda _: jnp.asarray(self._sinusoids()))
        frames = spectral.frames(jnp.pad(wave, self.window // 2), self.window, self.hop)
        # A GPU's usual ten bits would put a floor under the faint bands.
        products = jnp.matmul(frames, taps.astype(jnp.float32), precision="highest")
        real, imaginary = jnp.split(products, 2, axis=1)
        return real**2 + imaginary**2

    @nn.nowrap
    def _sinusoids(self) -> Float[np.ndarray, "taps filters"]:
        edges = self.edges_hz() / self.sample_rate
        t = np.arange(self.window)[:, None] - self.window / 2
        lengths = np.minimum(3 / (edges[2:] - edges[:-2]), self.window)
        envelopes = np.where(np.abs(t) < lengths / 2, np.cos(np.pi * t / lengths) ** 2, 0)
        waves = envelopes * np.sqrt(self.window / lengths) * np.exp(2j * np.pi * edges[1:-1] * t)
        return np.hstack([waves.real, waves.imag]).astype(np.float32)


def centred(wave: Wave) -> Wave:
    """Returns a wave with a peak of 1 and no constant offset, but with padding left as it is."""
    wave = wave.astype(jnp.float32)
    offset = wave.sum() / jnp.maximum(jnp.count_nonzero(wave), 1)
    return unit_peak(jnp.where(wave == 0, 0, wave - offset))


def level_and_contrast(power: Float[Array, "frames bands"]) -> Float[Array, "frames bands 2"]:
    """Decibels less the clip's mean, and less each band's. Silent frames count in neither.

    The first keeps the shape of a steady sound's spectrum; the second is blind to the microphone.
    """
    peak = jax.lax.stop_gradient(power.max())
    db = 10 * jnp.log10(power / jnp.maximum(peak, 1e-20) + 10 ** (-_RANGE_DB / 10))
    sounding = db.max(axis=1, keepdims=True) > 3 - _RANGE_DB
    means = (db * sounding).sum(axis=0) / jnp.maximum(sounding.sum(), 1)
    return relative_to(means, db, sounding)


def relative_to(
    means: Float[Array, "*either bands"],
    db: Float[Array, "frames bands"],
    sounding: Bool[Array, "frames 1"],
) -> Float[Array, "frames bands 2"]:
    """Returns the level and the contrast, from each band's mean for all frames or for each."""
    contrast = jnp.where(sounding, (db - means) / _CONTRAST_DB, SILENT)
    return jnp.stack([(db - means.mean(axis=-1, keepdims=True)) / _UNIT_DB, contrast], axis=-1)


def course_statistics(
    values: Float[Array, "frames values"], is_heard: Bool[Array, " frames"]
) -> Float[Array, " statistics"]:
    """Returns each value's mean, SD, least and most, and the SD of its change, where heard."""
    live = (is_heard | ~is_heard.any())[:, None]
    change = jnp.diff(values, axis=0, append=values[-1:])
    ends = [jnp.where(live, values, jnp.inf).min(0), jnp.where(live, values, -jnp.inf).max(0)]
    return jnp.concatenate(
        [values.mean(0, where=live), values.std(0, where=live), *ends, change.std(0, where=live)]
    )
