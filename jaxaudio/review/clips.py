"""One detection with the sound around it, as a picture and as a sound that people can hear."""

import base64
import io
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import PIL.Image
import soundfile
import soxr
from jaxtyping import Float
from numpy.lib.stride_tricks import sliding_window_view

from jaxaudio.data import audio, channels
from jaxaudio.errors import UserError

_CONTEXT = 1.5  # Lengths of the detection, on each side of it.
_MOST_CONTEXT_S = 3.0
_HEADROOM = 1.1
_LEAST_SAMPLES, _MOST_SAMPLES = 4096, 2**21  # Of the recording, in a clip.
_COLUMNS = 700
_LEAST_RANGE_DB, _MOST_RANGE_DB = 22.0, 55.0
_PLAYBACK_RATE = 32_000
_AUDIBLE_HZ = (250.0, 11_000.0)  # On a laptop's speakers, to ears of any age.
_SPEEDS = np.array([1 / 40, 1 / 20, 1 / 10, 1 / 5, 1, 2, 4, 8, 16, 32, 64])
_SHIFTED_HZ = (400.0, 6000.0)


class Span(NamedTuple):
    """A detection. Its band may be NaN.

    Attributes:
        as_played: Whether its times and band are a player's, even if time is expanded.
    """

    file: Path
    start_s: float
    end_s: float
    low_hz: float = np.nan
    high_hz: float = np.nan
    channel: int = channels.AUTOMATIC
    as_played: bool = False

    def in_life(self, expansion: int) -> "Span":
        """Returns it in true seconds and hertz."""
        slowed = expansion if self.as_played else 1
        times = self.start_s / slowed, self.end_s / slowed
        return Span(self.file, *times, slowed * self.low_hz, slowed * self.high_hz, self.channel)

    @property
    def bounds(self) -> tuple[float, float, float, float]:
        return self.start_s, self.end_s, self.low_hz, self.high_hz


class Usual(NamedTuple):
    """The length of a class's detections, and the top of its pictures, which may be NaN."""

    seconds: float
    top_hz: float

    def in_life(self, like: Span, expansion: int) -> "Usual":
        own = like._replace(end_s=self.seconds, high_hz=self.top_hz).in_life(expansion)
        return Usual(own.end_s, own.high_hz)


def clip(given: Span, usual: Usual) -> dict[str, Any]:
    """Returns what the page needs to draw and play a detection."""
    with audio.naming(given.file), audio.opened(given.file) as sound:
        rate, began = sound.sample_rate, sound.recorder.began
        span = given.in_life(sound.recorder.expansion)
        usual = usual.in_life(given, sound.recorder.expansion)
        top_hz = np.maximum(usual.top_hz, _HEADROOM * np.nan_to_num(span.high_hz))
        top_hz = np.clip(np.nan_to_num(top_hz, nan=rate), rate / 1000, rate / 2)
        start, stop = (round(seconds * rate) for seconds in (span.start_s, span.end_s))
        context = min(_CONTEXT * max(stop - start, usual.seconds * rate), _MOST_CONTEXT_S * rate)
        context = int(max(context, (_LEAST_SAMPLES - (stop - start)) / 2))
        first = max(start - context, 0)
        ((_, samples),) = sound.stretches([(first, min(stop + context, first + _MOST_SAMPLES))])
        if len(samples) <= start - first:
            raise UserError(f"ends before {span.start_s:g} s. Is it the recording that was meant?")
    wave = channels.mono(samples, span.channel)
    wave = soxr.resample(wave - wave.mean(), rate, 2 * top_hz)
    db = _spectrogram(wave)
    shares = np.clip((np.array([start, stop]) - first) / len(samples), 0, 1)
    speed = _speed(_pitch_hz(db, shares, span, top_hz))
    return {
        "picture": _picture(db),
        "sound": _sound(wave, 2 * top_hz * speed),
        "speed": speed,
        "from_s": first / rate,
        "to_s": (first + len(samples)) / rate,
        "top_hz": float(top_hz),
        "bounds": [None if np.isnan(own) else own for own in span.bounds],
        "began": began,
    }


def _spectrogram(wave: Float[np.ndarray, " samples"]) -> Float[np.ndarray, "bins frames"]:
    size = 2 ** int(np.clip(np.log2(4 * np.sqrt(len(wave) + 1)), 5, 10))
    middles = np.linspace(0, len(wave), _COLUMNS).astype(int)
    hop = max(len(wave) // _COLUMNS, 1)
    frames = sliding_window_view(np.pad(wave, (size // 2, size // 2 + hop)), size)
    window = np.hanning(size).astype(np.float32)
    # In a long clip, several frames share a column, so that no click falls between two.
    power = np.max(
        [
            np.abs(np.fft.rfft(frames[middles + offset] * window, max(size, 512))) ** 2
            for offset in range(0, hop, size // 2)
        ],
        axis=0,
    )
    return 10 * np.log10(power.T + 1e-9 * power.max() + 1e-30)


def _picture(db: Float[np.ndarray, "bins frames"]) -> str:
    """Draws loud as dark. Most of each band's steady noise is taken out, so faint calls show."""
    steady = np.quantile(db[:, ::4], 0.4, axis=1, keepdims=True)
    usual = np.median(steady)
    above = db - usual - 0.75 * np.maximum(steady - usual, -5)
    reach = np.clip(np.quantile(above[:, ::2], 0.999), _LEAST_RANGE_DB, _MOST_RANGE_DB)
    grey = 255 * (1 - np.clip((above[::-1] + 2) / (reach + 2), 0, 1) ** 1.3)
    buffer = io.BytesIO()
    PIL.Image.fromarray(grey.astype(np.uint8)).save(buffer, "JPEG", quality=90)
    return _uri("image/jpeg", buffer)


def _pitch_hz(
    db: Float[np.ndarray, "bins frames"], shares: np.ndarray, span: Span, top_hz: float
) -> float:
    """Returns the middle of the band, or else where the detection stands out most."""
    if span.low_hz > 0 and span.high_hz > span.low_hz:
        return float(np.sqrt(span.low_hz * span.high_hz))
    first, last = (shares * (db.shape[1] - 1)).astype(int)
    power = 10 ** (db / 10)
    excess = power[:, first : last + 1].mean(axis=1) / (
        np.median(power, axis=1) + power.mean() / 100
    )
    return float(max(excess.argmax(), 1) / (len(excess) - 1) * top_hz)


def _speed(pitch_hz: float) -> float:
    if pitch_hz < _AUDIBLE_HZ[0]:
        return float(_SPEEDS[_SPEEDS * pitch_hz >= _SHIFTED_HZ[0]].min(initial=_SPEEDS[-1]))
    if pitch_hz > _AUDIBLE_HZ[1]:
        return float(_SPEEDS[_SPEEDS * pitch_hz <= _SHIFTED_HZ[1]].max(initial=_SPEEDS[0]))
    return 1.0


def _sound(wave: Float[np.ndarray, " samples"], rate: float) -> str:
    heard = soxr.resample(wave[: int(_MOST_SAMPLES * rate / _PLAYBACK_RATE)], rate, _PLAYBACK_RATE)
    buffer = io.BytesIO()
    loud = 0.7 * heard / (np.abs(heard).max(initial=0) or 1)
    soundfile.write(buffer, loud, _PLAYBACK_RATE, "PCM_16", format="WAV")
    return _uri("audio/wav", buffer)


def _uri(mime: str, content: io.BytesIO) -> str:
    return f"data:{mime};base64,{base64.b64encode(content.getvalue()).decode()}"
