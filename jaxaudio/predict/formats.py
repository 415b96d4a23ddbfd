"""Writes a batch's rows as one table, as one Raven selection table, or as Audacity labels."""

import functools
import os
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import pandas as pd

from jaxaudio.data import paths, wav
from jaxaudio.data.labels import BACKGROUND
from jaxaudio.errors import UserError
from jaxaudio.predict.batch import Done
from jaxaudio.train import files

Content = Callable[[], Iterator[str]]
_COLUMNS = ["path", "start_s", "end_s", "label", "score"]
_RAVEN = [
    "Selection",
    "View",
    "Channel",
    "Begin Time (s)",
    "End Time (s)",
    "Low Freq (Hz)",
    "High Freq (Hz)",
    "Begin Path",
    "File Offset (s)",
    "Score",
    "Annotation",
]
_DECIMALS = "%.7f"  # Exact to a sample at any rate.


def contents(
    form: str,
    output: Path,
    done: Sequence[Done],
    names: Sequence[str],
    band_hz: tuple[float, float],
) -> dict[Path, Content]:
    """The text of each file to write."""
    if form == "csv":
        return {output: functools.partial(_csv, done, names)}
    if form == "raven":
        return {output: functools.partial(_raven, done, names, band_hz)}
    places = label_files(output, [one.file for one in done])
    return {places[one.file]: functools.partial(_audacity, one, names) for one in done}


def label_files(output: Path, recordings: Sequence[Path]) -> dict[Path, Path]:
    """Audacity takes a file for each recording. They lie in `output` as the recordings do."""
    if output.suffix.lower() == ".txt":
        if len(recordings) > 1:
            raise UserError("Audacity needs a file for each recording. Give --output a folder.")
        return dict.fromkeys(recordings, output)
    whole = {file: Path(os.path.abspath(file)) for file in recordings}  # noqa: PTH100
    root = os.path.commonpath([file.parent for file in whole.values()] or [Path()])
    places = pd.Series({f: output / w.relative_to(root) for f, w in whole.items()}, dtype=object)
    short = places.map(lambda place: place.with_suffix(".txt"))
    # a.wav and a.flac must not share a.txt.
    return dict(short.mask(short.duplicated(keep=False), places.map(lambda p: Path(f"{p}.txt"))))


def audacity(rows: pd.DataFrame) -> str:
    """From `start_s`, `end_s` and `label`."""
    line = f"{_DECIMALS}\t{_DECIMALS}\t%s\n"
    return "".join(
        line % row for row in zip(rows.start_s, rows.end_s, _plain(rows.label), strict=True)
    )


def _csv(done: Sequence[Done], names: Sequence[str]) -> Iterator[str]:
    columns = _COLUMNS + ["time"] * any(wav.began(one.file) for one in done)
    yield ",".join(columns) + "\n"
    for one in done:
        for rows in one.tables(names):
            yield files.as_text(rows[columns]).to_csv(
                header=False,
                index=False,
                float_format=_DECIMALS,
                date_format="%Y-%m-%d %H:%M:%S.%f",
                lineterminator="\n",
            )


def _raven(
    done: Sequence[Done], names: Sequence[str], band_hz: tuple[float, float]
) -> Iterator[str]:
    """Its times run on through all the files, as if Raven had opened them as a sequence."""
    yield "\t".join(_RAVEN) + "\n"
    count, elapsed = 0, 0.0
    for one in done:
        (path,) = _plain(pd.Series([paths.printable(one.file.resolve())]))
        low, high = band_hz[0], min(band_hz[1], one.header.sample_rate / 2)
        for rows in map(_sounds, one.tables(names)):
            labels = _plain(files.as_text(rows[["label"]]).label)
            for start, end, score, label in zip(
                rows.start_s, rows.end_s, rows.score, labels, strict=True
            ):
                count += 1
                yield (
                    f"{count}\tSpectrogram 1\t1\t{elapsed + start:.7f}\t{elapsed + end:.7f}\t"
                    f"{low:.1f}\t{high:.1f}\t{path}\t{start:.7f}\t{score:.4f}\t{label}\n"
                )
        elapsed += one.header.frames / one.header.sample_rate


def _audacity(one: Done, names: Sequence[str]) -> Iterator[str]:
    return (audacity(_sounds(rows)) for rows in one.tables(names))


def _sounds(rows: pd.DataFrame) -> pd.DataFrame:
    return rows[rows.label != BACKGROUND]


def _plain(texts: pd.Series) -> pd.Series:
    """Neither program knows quotes, so a tab or a line's end cannot be part of a cell."""
    return texts.astype(str).str.replace(r"[\t\r\n]", " ", regex=True)
