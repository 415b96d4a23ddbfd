"""Writes a batch's rows as one table, as one Raven selection table, or as Audacity labels."""

import collections
import datetime
import functools
import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path, PurePath
from typing import Any

import numpy as np
import pandas as pd

from jaxaudio.data import paths
from jaxaudio.data.labels import BACKGROUND
from jaxaudio.storage import files
from jaxaudio.storage.detections import Record, Recording

Content = Callable[[], Iterator[str]]
COLUMNS = ["path", "start_s", "end_s", "label", "score"]
_BAND = ["low_hz", "high_hz"]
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
_DECIMALS = "%.7f"  # Exact to a sample at any rate. Audacity writes six, which tells ours apart.


def table(rows: np.ndarray, about: Mapping[str, Any], names: Sequence[str]) -> pd.DataFrame:
    """Returns rows of `ROW` as `COLUMNS`, with more for any band and for what the recorder said.

    Args:
        about: The recording's `path`, and what `listening.about` gives.
    """
    return _joined([(rows, about)], names)


def tables(record: Record, names: Sequence[str]) -> Iterator[pd.DataFrame]:
    """Yields a `table` of all of a record's rows, in parts.

    It also has each row's `start`, `stop` and `listed`, and the number of its `recording`.
    """
    for batch in record.batches():
        rows = np.concatenate([own for own, _ in batch])
        numbers = np.repeat([own.number for _, own in batch], [len(own) for own, _ in batch])
        stored = {name: rows[name] for name in ("start", "stop", "listed")}
        whole = _joined([(own, vars(recording)) for own, recording in batch], names)
        yield whole.assign(recording=numbers, **stored)


def _joined(
    parts: Sequence[tuple[np.ndarray, Mapping[str, Any]]], names: Sequence[str]
) -> pd.DataFrame:
    """Makes one `table` for many recordings, since each call to pandas is slow."""
    rows, counts = np.concatenate([own for own, _ in parts]), [len(own) for own, _ in parts]
    of_each = [
        {"path": own["path"], "rate": own["sample_rate"]} | _recorded(own) for _, own in parts
    ]
    about = pd.DataFrame(of_each).iloc[np.arange(len(parts)).repeat(counts)].reset_index(drop=True)
    path, rate = about.pop("path"), about.pop("rate")
    start_s, labels = rows["start"] / rate, np.array(names, object)[rows["label"]]
    if "time" in about:
        about["time"] += pd.to_timedelta(start_s, "s")
    own = path, start_s, rows["stop"] / rate, labels, rows["score"]
    banded = [name for name in _BAND if name in (rows.dtype.names or ())]
    band = {name: rows[name].round().astype(int) for name in banded}
    return pd.DataFrame(dict(zip(COLUMNS, own, strict=True)) | band | dict(about))


def contents(
    form: str,
    output: Path,
    record: Record,
    names: Sequence[str],
    band_hz: tuple[float, float],
    channel: int,
) -> dict[Path, Content]:
    """Returns the text of each file to write."""
    if form == "csv":
        return {output: functools.partial(_csv, record, names)}
    if form == "raven":
        return {output: functools.partial(_raven, record, names, band_hz, channel)}
    pairs = zip(_lasting_places(output, record), record.recordings.values(), strict=True)
    return {place: functools.partial(_audacity, record, own, names) for place, own in pairs}


def label_files(output: Path, recordings: Sequence[PurePath]) -> list[Path]:
    """Returns a label file for each absolute path. They lie in `output` as the recordings do."""
    if output.suffix.lower() == ".txt":
        return [output] * len(recordings)
    levels = zip(*(file.parent.parts for file in recordings), strict=False)
    shared = [*(len({*level}) == 1 for level in levels), False].index(False)
    # Recordings on two drives share nothing, and then each drive's letter becomes a folder.
    whole = [Path(*(part.strip(":\\/") for part in file.parts[shared:])) for file in recordings]
    stems = collections.Counter(file.with_suffix("") for file in {*whole})
    # But a.wav and a.flac must not share a.txt.
    names = (file.stem if stems[file.with_suffix("")] == 1 else file.name for file in whole)
    return [output / file.with_name(f"{name}.txt") for file, name in zip(whole, names, strict=True)]


def _lasting_places(output: Path, record: Record) -> list[Path]:
    """Returns each recording's label file. Once given, it stays, and is never another's."""
    stored = map(Path, record.about.get("label_files", []))
    places = [output.parent / place for place in stored if files.stays_inside(place)]
    taken = {paths.folded(str(place)) for place in places}
    locations = [Path(own.location) for own in record.recordings.values()]
    for wanted in label_files(output, locations)[len(places) :]:
        numbered = (wanted.with_stem(f"{wanted.stem} ({n})") for n in itertools.count(2))
        place = next(
            p for p in itertools.chain([wanted], numbered) if paths.folded(str(p)) not in taken
        )
        places.append(place)
        taken.add(paths.folded(str(place)))
    record.about["label_files"] = [place.relative_to(output.parent).as_posix() for place in places]
    record.seal()
    return places


def as_csv(rows: pd.DataFrame, header: bool = False) -> str:
    return files.as_text(rows).to_csv(
        header=header,
        index=False,
        float_format=_DECIMALS,
        date_format="%Y-%m-%d %H:%M:%S.%f",
        lineterminator="\n",
    )


def audacity(rows: pd.DataFrame) -> str:
    """Returns the lines of `start_s`, `end_s` and `label`."""
    line = f"{_DECIMALS}\t{_DECIMALS}\t%s\n"
    return "".join(
        line % row for row in zip(rows.start_s, rows.end_s, _plain(rows.label), strict=True)
    )


def _recorded(about: Mapping[str, Any]) -> dict[str, Any]:
    """Returns those of the optional columns that the recorder filled in, with its first time."""
    began = datetime.datetime.fromisoformat(about["began"]) if about["began"] else None
    columns = {
        "time": began and began.replace(tzinfo=None),
        "zone": began and began.tzname(),
        "recorder": about["serial"],
        "latitude": about["latitude"],
        "longitude": about["longitude"],
    }
    return {name: value for name, value in columns.items() if value is not None}


def _csv(record: Record, names: Sequence[str]) -> Iterator[str]:
    recordings = record.recordings.values()
    filled = {name for own in recordings for name in _recorded(vars(own))}
    if len({own.path for own in recordings}) < len(recordings):  # As on two cards.
        filled.add("recording")
    filled |= {*_BAND} & {*(record.row.names or ())}
    optional = (*_BAND, "time", "zone", "recorder", "latitude", "longitude", "recording")
    columns = COLUMNS + [name for name in optional if name in filled]
    yield ",".join(columns) + "\n"
    for rows in tables(record, names):
        yield as_csv(
            rows.assign(recording=rows.recording + 1)[rows.listed].reindex(columns=columns)
        )


def _raven(
    record: Record, names: Sequence[str], band_hz: tuple[float, float], channel: int
) -> Iterator[str]:
    """Makes a Raven table. Its times run on through all the files, as in a file sequence."""
    yield "\t".join(_RAVEN) + "\n"
    recordings = pd.DataFrame(map(vars, record.recordings.values())).set_index("number")
    seconds = recordings.frames / recordings.sample_rate * recordings.expansion
    recordings["elapsed"] = seconds.cumsum().shift(fill_value=0)
    recordings["path"] = _plain(recordings.location.map(paths.printable))
    count = 0
    for rows in tables(record, names):
        rows = rows[rows.listed & (rows.label != BACKGROUND)]
        own = recordings.loc[rows.recording].set_axis(rows.index)
        usual = {
            end: (own.sample_rate / 2).clip(upper=hz)
            for end, hz in zip(_BAND, band_hz, strict=True)
        }
        # A program plays a time-expanded file slowly.
        lows, highs = (rows.get(end, usual[end]) / own.expansion for end in _BAND)
        starts, ends = rows.start_s * own.expansion, rows.end_s * own.expansion
        labels = _plain(files.as_text(rows[["label"]]).label)
        lines = []
        for path, elapsed, start, end, low, high, score, label in zip(
            own.path, own.elapsed, starts, ends, lows, highs, rows.score, labels, strict=True
        ):
            count += 1
            lines.append(
                f"{count}\tSpectrogram 1\t{channel or 1}\t{elapsed + start:.7f}\t"
                f"{elapsed + end:.7f}\t{low:.1f}\t{high:.1f}\t{path}\t{start:.7f}\t"
                f"{score:.4f}\t{label}\n"
            )
        yield "".join(lines)


def _audacity(record: Record, recording: Recording, names: Sequence[str]) -> Iterator[str]:
    """Yields the sounds, at the times of a program that plays a time-expanded file slowly."""
    for stored in record.rows(recording):
        rows = table(stored[stored["listed"]], vars(recording), names)
        rows[["start_s", "end_s"]] *= recording.expansion
        yield audacity(rows[rows.label != BACKGROUND])


def _plain(texts: pd.Series) -> pd.Series:
    """Keeps tabs and line ends out of a cell, since neither Raven nor Audacity knows quotes."""
    return texts.astype(str).str.replace(r"[\t\r\n]", " ", regex=True)
