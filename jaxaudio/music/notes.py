"""Where notes begin in a recording, and at what pitch: enough to follow one voice among several.

At each onset, what is new in the spectrum is explained as a sum of harmonic tones.
"""

import functools

import numpy as np
import pandas as pd
from jaxtyping import Float, Int
from numpy.lib.stride_tricks import sliding_window_view
from scipy import ndimage, optimize, signal

Wave = Float[np.ndarray, " samples"]
RATE = 11_025
PITCHES = np.arange(33, 97)  # As MIDI numbers them: A1 to C7.
_HOP, _ONSET_WINDOW, _PITCH_WINDOW = 110, 512, 1536
_LEAST_APART = 6  # Hops between two onsets.
_LEAST_RISE = 0.07  # Of the flux at a strong onset.
_OVERHANG = 200  # Samples by which the windows before and after an onset reach across it.
_BINS = 836  # Up to 3 kHz, at twice the window's resolution.
_PARTIALS, _FALL, _MISTUNING = 10, 0.7, 0.004
_COMPRESSION = 0.7  # Of magnitudes, so that a quiet voice counts beside a loud one.
_LEAST_STRENGTH = 0.2
_NEIGHBOURS = 9  # A note's strength is relative to the strongest at so many onsets.


def transcribe(wave: Wave) -> pd.DataFrame:
    """Returns the `onset_s`, `pitch` and `strength` of the notes in a wave at `RATE`."""
    wave = np.pad(wave / max(np.abs(wave).max(), 1e-10), _PITCH_WINDOW)
    onsets = _onsets(wave).clip(_PITCH_WINDOW, len(wave) - _PITCH_WINDOW)
    amounts = np.array([_new_tones(wave, at) for at in onsets]).reshape(-1, len(PITCHES))
    loudest = ndimage.maximum_filter1d(amounts.max(axis=1), _NEIGHBOURS)
    strengths = amounts / (loudest[:, None] + 1e-12)
    is_peak = strengths == ndimage.maximum_filter1d(strengths, 3, axis=1)
    onset, pitch = np.nonzero(is_peak & (strengths > _LEAST_STRENGTH))
    seconds = (onsets[onset] - _PITCH_WINDOW) / RATE
    return pd.DataFrame(
        {"onset_s": seconds, "pitch": PITCHES[pitch], "strength": strengths[onset, pitch]}
    )


def _onsets(wave: Wave) -> Int[np.ndarray, " onsets"]:
    """Returns the samples at which the spectrum rises most."""
    window = signal.get_window("hann", _ONSET_WINDOW).astype(np.float32)
    levels = np.log1p(
        3 * np.abs(np.fft.rfft(sliding_window_view(wave, _ONSET_WINDOW)[::_HOP] * window))
    )
    flux = ndimage.gaussian_filter1d(np.maximum(levels[2:] - levels[:-2], 0).sum(axis=1), 1)
    least = _LEAST_RISE * np.quantile(flux, 0.98)
    peaks, _ = signal.find_peaks(flux, distance=_LEAST_APART, prominence=least)
    return (peaks + 1) * _HOP + _ONSET_WINDOW // 2 + _HOP // 2


def _new_tones(wave: Wave, onset: np.integer) -> Float[np.ndarray, " pitches"]:
    window, basis, triangle = _tones()
    starts = onset - _PITCH_WINDOW + _OVERHANG, onset - _OVERHANG
    stretches = np.stack([wave[start : start + _PITCH_WINDOW] for start in starts])
    before, after = np.abs(np.fft.rfft(stretches * window, 2 * _PITCH_WINDOW))[:, :_BINS]
    return optimize.nnls(triangle, np.maximum(after - before, 0) ** _COMPRESSION @ basis)[0]


@functools.cache
def _tones() -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Returns the window, and the QR factors of each pitch's spectrum through it."""
    numbers = np.arange(1, _PARTIALS + 1)
    partials = 440 * 2 ** ((PITCHES[:, None] - 69) / 12) * numbers / (RATE / _PITCH_WINDOW)
    distances = np.arange(_BINS)[:, None, None] / 2 - partials
    variances = 0.72 / _COMPRESSION + (_MISTUNING * partials) ** 2  # The first is Hann's main lobe.
    spectra = (np.exp(-(distances**2) / variances / 2) * numbers**-_FALL).sum(axis=2)
    basis, triangle = np.linalg.qr(spectra / np.linalg.norm(spectra, axis=0))
    return signal.get_window("hann", _PITCH_WINDOW), basis, triangle
