"""Non-stationary Gabor frames (Holighaus, Dörfler, Velasco and Grill, 2013), and constant Q.

Each band is a window on the DFT of the whole signal, so any spacing has an exact inverse. A frame
depends on the signal's length alone. It is built once, in NumPy; the transforms are pure jnp.
"""

import dataclasses
import math
from collections.abc import Sequence
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Complex, Float, Inexact, Int
from scipy.fft import next_fast_len

from jaxaudio.dsp import spectral

_LEAST_BINS = 4


class Block(NamedTuple):
    """The bands that have equally many coefficients, and so share one batched FFT.

    Attributes:
        bands: Their numbers in the frame.
        bins: The DFT bin in each place of a band's spectrum, with its centre in place 0.
        windows: The band's gain there.
    """

    bands: Int[np.ndarray, " bands"]
    bins: Int[np.ndarray, "bands size"]
    windows: Float[np.ndarray, "bands size"]


@dataclasses.dataclass(frozen=True)
class Frame:
    """Bands from 0 Hz to half the sample rate; unless `real`, their mirror images follow.

    Attributes:
        counts: How often each band counts in the energy: twice if its mirror image is left out.
        operator: The frame operator, which is diagonal on the DFT.
    """

    real: bool
    centres_hz: Float[np.ndarray, " bands"]
    counts: Int[np.ndarray, " bands"]
    blocks: list[Block]
    operator: Float[np.ndarray, " samples"]

    @property
    def bounds(self) -> tuple[float, float]:
        """Returns the least and the most by which `analysis` multiplies a signal's energy."""
        return float(self.operator.min()), float(self.operator.max())

    def tight(self) -> "Frame":
        """Returns the nearest frame that keeps every signal's energy."""
        root = np.sqrt(self.operator)
        blocks = [b._replace(windows=b.windows / root[b.bins]) for b in self.blocks]
        return dataclasses.replace(self, blocks=blocks, operator=np.ones_like(root))


def constant_q_bands(
    *, sample_rate: int, low_hz: float, high_hz: float | None = None, bins_per_octave: int
) -> tuple[np.ndarray, np.ndarray]:
    """Returns the centres and widths, in hertz, of geometrically spaced bands below `high_hz`.

    Each width reaches from one neighbour's centre to the other's.
    """
    high_hz = spectral.top_hz(sample_rate, low_hz, high_hz)
    if low_hz <= 0:
        raise ValueError(f"low_hz is {low_hz:g}, where there are no octaves. Raise low_hz.")
    step = 2 ** (1 / bins_per_octave)
    steps = math.log(high_hz / low_hz, step)
    count = math.ceil(steps - 1e-9)  # Rounding must not add a band at `high_hz` itself.
    centres = low_hz * step ** np.arange(count)
    return centres, centres * (step - 1 / step)


def mel_bands(
    *, sample_rate: int, bands: int, low_hz: float = 0.0, high_hz: float | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Returns the centres and widths, in hertz, of bands that are evenly spaced in mels.

    Each width reaches from one neighbour's centre to the other's.
    """
    edges = spectral.mel_edges(bands, low_hz, spectral.top_hz(sample_rate, low_hz, high_hz))
    return edges[1:-1], edges[2:] - edges[:-2]


def frame(
    samples: int,
    centres_hz: Float[np.ndarray, " inner"],
    widths_hz: Float[np.ndarray, " inner"],
    *,
    sample_rate: int,
    real: bool = True,
    matrix: bool = False,
    size: int | None = None,
) -> Frame:
    """Returns a frame of Hann windows at rising centres, and a band at each end for the rest.

    Args:
        real: Whether signals are real, so that negative frequencies need no bands.
        matrix: Whether all bands get as many coefficients as the widest. Otherwise each gets the
            power of two that it needs.
        size: Gives all bands this many coefficients.
    """
    if not 0 < centres_hz.min() <= centres_hz.max() < sample_rate / 2:
        raise ValueError(
            f"centres_hz must lie between 0 and {sample_rate / 2:g} Hz. Remove others."
        )
    centres = np.r_[0, centres_hz, sample_rate / 2]
    widths = np.r_[2 * centres_hz[0], widths_hz, sample_rate - 2 * centres_hz[-1]]
    inner_count = 2 if real else 1
    counts = np.r_[1, np.full(len(centres_hz), inner_count), 1]
    if not real:
        centres, widths = np.r_[centres, -centres_hz], np.r_[widths, widths_hz]
        counts = np.ones(len(centres), int)

    at, spans = _in_bins(centres, widths, samples, sample_rate)
    needed = np.ceil(spans).astype(int)
    if size is not None and size < needed.max():
        raise ValueError(f"size is {size}, but a band covers {needed.max()} bins. Raise size.")
    sizes = _next_power_of_two(needed)
    if matrix or size:
        sizes[:] = size or next_fast_len(int(needed.max()))
    blocks = _blocks(samples, at, spans, sizes)

    operator = np.zeros(samples)
    for block in blocks:
        weights = counts[block.bands, None] * block.windows**2 * samples / block.bins.shape[1]
        operator += np.bincount(block.bins.ravel(), weights.ravel(), samples)
    operator = (operator + np.roll(operator[::-1], 1)) / 2  # Half belongs to the mirror images.
    if (gaps := operator < 1e-12 * operator.max()).any():
        hz = gaps.argmax() * sample_rate / samples
        raise ValueError(f"No band covers {hz:g} Hz, so this is no frame. Raise widths_hz there.")
    return Frame(real, centres, counts, blocks, operator)


def analysis(signal: Inexact[Array, " samples"], frame: Frame) -> list[Complex[Array, "..."]]:
    """Returns one array of coefficients [bands, size] for each block, spread evenly in time."""
    if len(signal) != len(frame.operator) or (frame.real and jnp.iscomplexobj(signal)):
        raise ValueError("The frame is for other signals. Check its samples and real.")
    spectrum = jnp.fft.fft(signal)
    return [jnp.fft.ifft(spectrum[block.bins] * block.windows) for block in frame.blocks]


def synthesis(coefficients: Sequence[Array], frame: Frame) -> Inexact[Array, " samples"]:
    """Returns the signal that has these coefficients, found by the canonical dual frame."""
    samples = len(frame.operator)
    spectrum = jnp.zeros(samples, coefficients[0].dtype)
    for values, block in zip(coefficients, frame.blocks, strict=True):
        duals = block.windows / frame.operator[block.bins] * samples / values.shape[1]
        spread = jnp.fft.fft(values) * (duals * frame.counts[block.bands, None])
        spectrum = spectrum.at[block.bins].add(spread)
    signal = jnp.fft.ifft(spectrum)
    return signal.real if frame.real else signal


def spectrogram(
    wave: Float[Array, " samples"],
    centres_hz: Float[np.ndarray, " bands"],
    widths_hz: Float[np.ndarray, " bands"],
    *,
    sample_rate: int,
    hop: int,
) -> Float[Array, "frames bands"]:
    """Returns each band's mean power around every `hop`-th sample. A unit sine gives 1.

    A wide band is computed more finely and then averaged, so no click falls between two frames.
    """
    frames = 1 + len(wave) // hop
    # Silence for as long as the narrowest band rings, so that the end does not wrap to the start.
    ringing = min(2 * sample_rate / widths_hz.min(), len(wave))
    padded = next_fast_len(frames + math.ceil(ringing / hop), real=True)
    samples = padded * hop
    at, spans = _in_bins(centres_hz, widths_hz, samples, sample_rate)
    sizes = padded * _next_power_of_two(np.maximum(spans / padded, 1))

    spectrum = jnp.fft.rfft(wave, samples)
    parts = []
    blocks = _blocks(samples, at, spans, sizes)
    for _, bins, windows in blocks:
        fine = bins.shape[1] // padded
        # Delayed by half a frame, so that a frame's mean is centred on its sample.
        delay = np.exp(-2j * np.pi * np.fft.fftfreq(bins.shape[1]) * (fine - 1) / 2)
        gains = windows * (bins < len(spectrum)) * delay * 2 * bins.shape[1] / samples
        band = jnp.fft.ifft(spectrum[np.minimum(bins, len(spectrum) - 1)] * gains)
        energy = band.real**2 + band.imag**2
        parts.append(energy.reshape(len(bins), padded, fine).mean(axis=2))
    order = np.argsort(np.concatenate([block.bands for block in blocks]))
    return jnp.concatenate(parts)[order, :frames].T


def _next_power_of_two(values: np.ndarray) -> np.ndarray:
    return 2 ** np.ceil(np.log2(values)).astype(int)


def _in_bins(
    centres_hz: np.ndarray, widths_hz: np.ndarray, samples: int, sample_rate: int
) -> tuple[np.ndarray, np.ndarray]:
    per_hz = samples / sample_rate
    spans = np.minimum(np.maximum(widths_hz * per_hz, _LEAST_BINS), samples)
    return centres_hz * per_hz, spans


def _blocks(samples: int, centres: np.ndarray, spans: np.ndarray, sizes: np.ndarray) -> list[Block]:
    blocks = []
    for size in np.unique(sizes):
        bands = np.flatnonzero(sizes == size)
        centre, span = centres[bands, None], spans[bands, None]
        # The `size` bins nearest the centre, in the order that leaves the nearest in place 0.
        first = np.floor(centre - size / 2) + 1
        bins = (first + (np.arange(size) + np.round(centre) - first) % size).astype(int)
        offset = (bins - centre) / span
        windows = np.cos(np.pi * offset) ** 2 * (np.abs(offset) < 0.5)
        blocks.append(Block(bands, bins % samples, windows))
    return blocks
