"""Stretches of recordings, each with a picture and a sound, for a page."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from jaxaudio import parallel
from jaxaudio.data import audio, channels, dataset
from jaxaudio.errors import UserError
from jaxaudio.report import media

_MOST_EXAMPLES, _PER_ROW = 120, 3  # On a page, which must stay small enough to open.
_SECONDS, _MOST_SAMPLES, _LEAST_SAMPLES = 10, 2**20, 16_000


class _Excerpt(NamedTuple):
    """The sound to show of a row, from its recording's sample `first`."""

    row: Any
    wave: np.ndarray
    first: int
    sample_rate: int


def per_class(rows: int) -> int:
    """Returns how many examples fit in each of so many rows of a page."""
    return int(np.clip(_MOST_EXAMPLES // max(rows, 1), 1, _PER_ROW))


def examples(chosen: pd.DataFrame) -> list[tuple[Any, dict[str, Any]]]:
    """Returns rows with their pictures and sounds, in order, unless their file cannot be read.

    A row has `file`, `channel`, `start`, `stop`, `path` and `caption`.
    """
    return sorted(parallel.each(_example, _excerpts(chosen)), key=lambda pair: pair[0].Index)


def _excerpts(chosen: pd.DataFrame) -> Iterator[_Excerpt]:
    for rows in dataset.by_file(chosen.reset_index(drop=True)):
        with contextlib.suppress(UserError), audio.opened(Path(rows[0].file)) as sound:
            spans = [_shown(row, sound.sample_rate) for row in rows]
            for place, samples in sound.stretches(spans):
                wave = channels.mono(samples, rows[place].channel)
                yield _Excerpt(rows[place], wave, spans[place][0], sound.sample_rate)


def _shown(row: Any, rate: int) -> audio.Span:
    """Returns a stretch's first seconds, with more around a short one."""
    stop = min(row.stop, row.start + min(_SECONDS * rate, _MOST_SAMPLES))
    margin = max(_LEAST_SAMPLES - (stop - row.start), 0) // 2
    return max(row.start - margin, 0), stop + margin


def _example(excerpt: _Excerpt) -> tuple[Any, dict[str, Any]]:
    row, wave, first, rate = excerpt
    is_short = row.stop - row.start < _LEAST_SAMPLES
    marked = ((row.start - first) / rate, (row.stop - first) / rate) if is_short else None
    return row, {
        "spectrogram": media.spectrogram(wave, rate, marked),
        "sounds": media.sounds(wave, rate),
        "place": f"{row.path}, from {row.start / rate:.3f} s" if row.start else row.path,
        "caption": row.caption,
    }
