"""A time-averaged bank of Gaussian filters, differentiable in every filter's three numbers.

For a Gaussian window and Gaussian bands it equals a mel spectrogram exactly; `matching` measures
how near it comes for other shapes.
"""

import functools
import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float
from scipy.fft import next_fast_len

MOST_GROWTH = 2.0  # Of a bandwidth or an average, from the bank that sets the sizes.
_HANN_SD = math.sqrt(1 / 6 - 5 / (4 * math.pi**2))  # Of the Gaussian as wide in energy, by length.
_REACH = 2.5  # Standard deviations that are computed even at the most growth.


class Bank(NamedTuple):
    """For each band: its centre, the SD of its gain in frequency, and that of its average."""

    centre_hz: Any
    bandwidth_hz: Any
    averaging_s: Any


def match_gaussians(window_sd: float, band_sd: Any) -> tuple[Any, Any]:
    """Returns the SDs, in samples, of the filter and the average that equal a Gaussian mel band.

    `window_sd` is in samples, and `band_sd` is in radians a sample.
    """
    filter_sd = (window_sd**-2 + 2 * band_sd**2) ** -0.5
    return filter_sd, ((window_sd**2 - filter_sd**2) / 2) ** 0.5


def match_mel(edges_hz: Float[np.ndarray, " edges"], *, sample_rate: int, n_fft: int) -> Bank:
    """Returns the bank that stands in for a Hann window and triangular bands between the edges.

    The window and each band are taken as the Gaussian of the same spread.
    """
    corners = np.stack([edges_hz[:-2], edges_hz[1:-1], edges_hz[2:]])
    per_hz = 2 * np.pi / sample_rate
    filter_sd, average_sd = match_gaussians(_HANN_SD * n_fft, per_hz * corners.std(axis=0) / 2)
    return Bank(corners.mean(axis=0), 1 / (per_hz * filter_sd), average_sd / sample_rate)


def power(
    wave: Float[Array, " samples"], bank: Bank, *, like: Bank, sample_rate: int, hop: int
) -> Float[Array, "frames bands"]:
    """Returns each band's averaged power per hertz, at every `hop`-th sample.

    A band is cut from the clip's spectrum, so it is computed at the low rate that its width needs.

    Args:
        like: A bank in NumPy, with rising bandwidths, which fixes those rates. `bank` may be
            traced, with any centres, and widths and averages up to `MOST_GROWTH` times as large.
    """
    frames = 1 + len(wave) // hop
    most = _REACH * MOST_GROWTH
    reach = math.ceil(most * like.averaging_s.max() * sample_rate / hop)
    ringing = most * sample_rate / (2 * np.pi * like.bandwidth_hz.min())
    padded = next_fast_len(frames + math.ceil(ringing / hop) + reach, real=True)
    per_hz = padded * hop / sample_rate
    needed = np.maximum.accumulate(2 * most * like.bandwidth_hz * hop / sample_rate)
    fines = 2 ** np.ceil(np.log2(np.maximum(needed, 1))).astype(int)  # Samples to a frame.
    margin = padded * int(fines.max())
    spectrum = jnp.pad(jnp.fft.rfft(wave, padded * hop), margin)

    def band(centre_hz: Array, bandwidth_hz: Array, averaging_s: Array, fine: int) -> Array:
        size = padded * fine
        first = jnp.round(centre_hz * per_hz).astype(int) - size // 2
        hz = (first + jnp.arange(size)) / per_hz
        gain = jnp.exp(-0.5 * ((hz - centre_hz) / bandwidth_hz) ** 2)
        gain *= fine / hop / jnp.sqrt(math.sqrt(math.pi) * bandwidth_hz)
        cut = jax.lax.dynamic_slice(spectrum, [margin + first], [size])
        output = jnp.fft.ifft(cut * gain)
        energy = output.real**2 + output.imag**2
        return _averaged(energy, averaging_s * sample_rate / hop, fine=fine, reach=reach)[:frames]

    parts = []
    for fine in np.unique(fines).tolist():
        own = [jnp.asarray(values)[fines == fine] for values in bank]
        parts.append(jax.vmap(functools.partial(band, fine=fine))(*own))
    return jnp.concatenate(parts).T


def _averaged(
    energy: Float[Array, " samples"], sd: Array, *, fine: int, reach: int
) -> Float[Array, " frames"]:
    """Returns a Gaussian mean around every `fine`-th sample of a periodic signal.

    `sd` and `reach` are in those frames. A block of frames draws on only two blocks of samples, so
    two matrix products do it all. A sum of shifted slices has a far slower gradient, and an FFT's
    rounding would drown the quiet frames.
    """
    block = 2 * reach
    blocks = math.ceil(len(energy) / fine / block) + 1
    margins = (reach * fine, (blocks * block - reach) * fine - len(energy))
    rows = jnp.pad(energy, margins, "wrap").reshape(blocks, -1)
    lags = np.arange(2 * block * fine)[:, None] / fine - np.arange(block) - reach
    is_near = (lags >= -reach) & (lags < reach + 1)
    weights = jax.nn.softmax(-0.5 * (lags / sd) ** 2, axis=0, where=is_near)
    product = functools.partial(jnp.matmul, precision="highest")
    of_own, of_next = jnp.split(weights, 2)
    return (product(rows[:-1], of_own) + product(rows[1:], of_next)).ravel()
