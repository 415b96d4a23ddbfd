"""Gabor scattering (Bammer, Dörfler and Harar, 2019): the spectrogram of a spectrogram's rows.

The first layer hardly changes when a tone's loudness wavers, once it is averaged. The second shows
that wavering, and hardly changes with the tone's pitch.
"""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jaxaudio.dsp import spectral


class Outputs(NamedTuple):
    """The paper's outputs A, B and C. The columns of the last are rates of modulation."""

    spectrogram: Float[Array, "frames bands"]
    smoothed: Float[Array, "fewer bands"]
    modulations: Float[Array, "fewest rates"]


def layer(
    signal: Float[Array, "samples *channels"], window: Float[np.ndarray, " size"], hop: int
) -> Float[Array, "frames *channels bins"]:
    """Returns the modulus of each channel's Gabor transform, without padding."""
    frames = jnp.moveaxis(spectral.frames(signal, len(window), hop), 1, -1)
    spectrum = jnp.fft.rfft(frames * window)
    return spectral.root(spectrum.real**2 + spectrum.imag**2)


def scatter(
    wave: Float[Array, " samples"],
    *,
    window: int,
    stride: int,
    second_window: int,
    second_stride: int,
    second_average: int,
    bands: Float[np.ndarray, "bins bands"] | None = None,
) -> Outputs:
    """Returns the three outputs of two layers of scattering, with Hann windows of unit sum.

    Args:
        second_window: In frames of the first layer, which is also smoothed over so many.
        second_average: Over how many of its own frames the second layer is averaged.
        bands: Filters to put between the layers. Mel filters make it mel scattering.
    """
    spectral.check_hop("stride", stride, window)
    first = layer(wave, _unit_hann("window", window, len(wave), "samples"), stride)
    if bands is not None:
        first = spectral.apply_filters(first, bands)
    taper = _unit_hann("second_window", second_window, len(first), "frames")
    second = layer(first, taper, second_stride).mean(axis=1)
    box = np.full(min(second_average, len(second)), 1, np.float32)
    return Outputs(first, _smooth(first, taper), _smooth(second, box / len(box)))


def _unit_hann(name: str, size: int, most: int, unit: str) -> Float[np.ndarray, " size"]:
    spectral.check_window(name, size, most, unit)
    return spectral.hann(size) * np.float32(2 / size)


def _smooth(
    x: Float[Array, "frames n"], taps: Float[np.ndarray, " size"]
) -> Float[Array, "fewer n"]:
    """Smooths by summing shifted copies.

    That stays non-negative, as a convolution by FFT would not.
    """
    count = len(x) - len(taps) + 1
    return sum((tap * x[i : i + count] for i, tap in enumerate(taps)), jnp.float32(0))
