"""Recordings and scores as constant-Q frames."""

import logging
import math
from collections.abc import Sequence
from pathlib import Path

import jax
import numpy as np
import pretty_midi
import soxr
from jaxtyping import Float
from scipy import signal

from jaxaudio import parallel
from jaxaudio.data import audio, channels
from jaxaudio.errors import UserError
from jaxaudio.frontends.octaves import Octaves

MUSIC_RATE = 4410
MOST_SAMPLES = 2**26  # Four hours of music.
_USUAL_HZ = 500  # Half of most music's energy lies below this.
_CHUNK_FRAMES, _MARGIN_FRAMES = 1024, 32
_PARTIALS, _DECAY_S, _RELEASE_S = 8, 1.0, 0.05


def is_score(file: Path) -> bool:
    return file.suffix.lower() in (".mid", ".midi")


def natural_rate(files: Sequence[Path]) -> int:
    """Returns 4,410 Hz for music, doubled for each octave that the sounds lie higher.

    So birdsong is heard as if slowed down until it is as low as music.
    """
    medians = [_median_hz(file) for file in files[:: -(-len(files) // 20)] if not is_score(file)]
    if not medians or any(map(is_score, files)):
        return MUSIC_RATE
    return MUSIC_RATE * 2 ** max(math.floor(math.log2(np.median(medians) / _USUAL_HZ + 1e-9)), 0)


def read(file: Path, sample_rate: int) -> Float[np.ndarray, " samples"]:
    with audio.naming(file):
        if is_score(file):
            return _play(file, sample_rate)
        header = audio.header(file)
        _check_length(header.frames / header.sample_rate, sample_rate)
        if header.problem:
            logging.getLogger(__name__).warning("%s %s", file, header.problem)
        stream = soxr.ResampleStream(header.sample_rate, sample_rate, 1)
        with audio.opened(file) as sound:
            parts = [stream.resample_chunk(channels.mono(block)) for block in sound.blocks()]
        return np.concatenate([*parts, stream.resample_chunk(np.zeros(0, np.float32), last=True)])


def frames(
    frontend: Octaves, wave: Float[np.ndarray, " samples"]
) -> Float[np.ndarray, "frames bands"]:
    """Returns what the front end makes of a wave of any length, a stretch at a time."""
    count, margin = 1 + len(wave) // frontend.hop, _MARGIN_FRAMES * frontend.hop
    step = _CHUNK_FRAMES * frontend.hop

    def chunk(start: int) -> np.ndarray:
        part = wave[max(start - margin, 0) : start + step + margin]
        before = max(margin - start, 0)
        part = np.pad(part, (before, step + 2 * margin - before - len(part)))
        return np.asarray(_power(frontend, part))[_MARGIN_FRAMES:][:_CHUNK_FRAMES]

    power = np.concatenate([*parallel.each(chunk, range(0, len(wave) + 1, step))])
    return np.asarray(_standardize(frontend, power))[:count]


_power = jax.jit(Octaves.power, static_argnums=0)
_standardize = jax.jit(Octaves.standardize, static_argnums=0)


def _check_length(seconds: float, sample_rate: int) -> None:
    if seconds * sample_rate > MOST_SAMPLES:
        raise UserError(
            f"lasts {seconds / 60:.0f} minutes; for sounds this high, the limit is "
            f"{MOST_SAMPLES / sample_rate / 60:.0f}. Cut it into parts."
        )


def _median_hz(file: Path) -> float:
    """Returns the median frequency of the energy above 50 Hz, which is clear of rumble."""
    with audio.naming(file):
        rate, count, *_ = audio.header(file)
        starts = np.unique(np.linspace(0, max(count - 2**16, 0), 16).astype(int))
        with audio.opened(file) as sound:
            stretches = sound.stretches([(at, at + 2**16) for at in starts.tolist()])
            wave = np.concatenate([channels.mono(samples) for _, samples in stretches])
    hz, power = signal.welch(wave, rate, nperseg=min(2048, len(wave)))
    totals = np.cumsum(power * (hz > 50))
    return float(hz[np.searchsorted(totals, totals[-1] / 2)])


def _play(file: Path, sample_rate: int) -> Float[np.ndarray, " samples"]:
    """Returns a plain, plucked sound, since only its pitches and onsets matter."""
    try:
        with file.open("rb") as stream:
            score = pretty_midi.PrettyMIDI(stream)
    except Exception as error:  # The parser raises many kinds.
        raise UserError(f"cannot be read as MIDI ({error!r}). Export it again.") from error
    notes = [note for part in score.instruments if not part.is_drum for note in part.notes]
    if not notes:
        raise UserError("has no notes with a pitch. Give another score.")
    _check_length(end := max(note.end for note in notes) + 5 * _RELEASE_S, sample_rate)
    wave = np.zeros(round(end * sample_rate) + 2, np.float32)
    for note in notes:
        length, hz = note.end - note.start, pretty_midi.note_number_to_hz(note.pitch)
        t = np.arange(int((length + 5 * _RELEASE_S) * sample_rate), dtype=np.float32) / sample_rate
        numbers = np.arange(1, min(_PARTIALS, sample_rate / 2 // hz) + 1, dtype=np.float32)
        envelope = np.exp(-t / _DECAY_S - np.maximum(t - length, 0) / _RELEASE_S)
        tone = np.sin(np.float32(2 * np.pi * hz) * t[:, None] * numbers) @ numbers**-1.5
        start = round(note.start * sample_rate)
        wave[start : start + len(t)] += note.velocity / 127 * envelope * tone
    return wave
