"""A recording's print: where the small peaks of its spectrogram lie.

See docs/reference/data.md#copies.

Most of those peaks are chance ripples of the noise and the sound. They stay in place when a file is
made louder, resampled, compressed or cut, and are new in any other recording, even of a like call.
"""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import scipy.fft
import soxr
from jaxtyping import Float, Int

from jaxaudio import parallel
from jaxaudio.data import audio, channels, measuring
from jaxaudio.dsp import spectral
from jaxaudio.errors import UserError
from jaxaudio.storage import cache, files

# Sorted numbers, each `frame * BINS + bin`. Run folders store them, so their meaning is fixed.
Print = Int[np.ndarray, " _"]
BINS = 128
_RATE = 8000
_HOP = 64
_WINDOW = spectral.hann(2 * BINS)
_USABLE = 0.44  # Of a sample rate. Resamplers and codecs differ on what lies above.
_LOWEST_BIN = 2  # Those below hold a recorder's offset.
_REACH = (4, 3)  # A peak is the highest within so many frames and bins.
_RANGE = 1e-9  # Of the greatest power. What is fainter is lost to rounding.
_PROMINENCE = 2.0  # Over the least power in its bin nearby. A steady tone has no peaks.
_LEAST_SAMPLES = 2000  # A briefer recording is heard at a higher rate, to have enough peaks.
_MOST_SECONDS = 1800
_FRAMES_AT_ONCE = 4096


def of_files(clips: pd.DataFrame) -> dict[str, Print]:
    """Returns the print of each file of a measured listing, by its `file_digest`."""
    each = clips.drop_duplicates("file_digest")

    def make(path: Path) -> None:
        found = parallel.each(_of_file, each.itertuples())
        files.write_arrays(path, dict(zip(each.file_digest, found, strict=True)))

    code = measuring.decoder_version(), files.digest(Path(__file__)), soxr.__version__
    return files.read_arrays(cache.kept("prints", ascii((sorted(each.file_digest), code)), make))


def of_wave(parts: Iterable[Float[np.ndarray, " _"]], sample_rate: int, samples: int) -> Print:
    """Returns the print of a wave of so many samples, which comes in parts."""
    rate = _RATE
    while samples / sample_rate * rate < _LEAST_SAMPLES and rate < sample_rate:
        rate *= 2
    resampler = soxr.ResampleStream(sample_rate, rate, 1)
    held = [resampler.resample_chunk(np.ascontiguousarray(part, np.float32)) for part in parts]
    wave = np.concatenate([*held, resampler.resample_chunk(np.zeros(0, np.float32), last=True)])
    if len(wave) < len(_WINDOW) or not wave.any():
        return np.zeros(0, np.int32)
    frames = np.lib.stride_tricks.sliding_window_view(wave / np.abs(wave).max(), len(_WINDOW))[
        ::_HOP
    ]
    top_bin = int(_USABLE * min(sample_rate, rate) / rate * len(_WINDOW))
    power = np.empty((len(frames), top_bin + _REACH[1]), np.float32)
    for first in range(0, len(frames), _FRAMES_AT_ONCE):
        spectra = scipy.fft.rfft(frames[first:][:_FRAMES_AT_ONCE] * _WINDOW)[:, : power.shape[1]]
        power[first:][:_FRAMES_AT_ONCE] = spectra.real**2 + spectra.imag**2

    greatest = _nearby(np.maximum, _nearby(np.maximum, power, _REACH[0]).T, _REACH[1]).T
    is_peak = (power == greatest) & (power > _RANGE * power.max())
    is_peak &= power > _PROMINENCE * _nearby(np.minimum, power, _REACH[0])
    frame, bin_ = np.nonzero(is_peak[:, _LOWEST_BIN:top_bin])
    return (frame * BINS + bin_ + _LOWEST_BIN).astype(np.int32)


def _nearby(pick: np.ufunc, values: np.ndarray, reach: int) -> np.ndarray:
    """Returns the greatest or least value within so many rows."""
    picked = values.copy(order="K")
    for distance in range(1, reach + 1):
        pick(picked[distance:], values[:-distance], out=picked[distance:])
        pick(picked[:-distance], values[distance:], out=picked[:-distance])
    return picked


def _of_file(row: Any) -> Print:
    try:
        with audio.opened(row.file) as sound:
            parts = sound.parts([(0, _MOST_SECONDS * sound.sample_rate)])
            waves = (channels.mono(part, channels.AUTOMATIC) for _, part, _ in parts if len(part))
            return of_wave(waves, sound.sample_rate, row.frames)
    except UserError:  # Whatever reads its clips will name the fault.
        return np.zeros(0, np.int32)
