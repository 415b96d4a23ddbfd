"""Works through many recordings, storing each one's rows as it is finished, so that it resumes."""

import dataclasses
import hashlib
import json
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import tqdm

from jaxaudio.data import audio, paths, wav
from jaxaudio.errors import UserError, raise_all
from jaxaudio.predict import detect
from jaxaudio.predict.ensemble import Ensemble
from jaxaudio.train import files

_ROWS_AT_ONCE = 50_000
_BAR = "{desc} {percentage:3.0f}%|{bar}| {n:.1f} of {total:.1f} h, {elapsed} gone, {remaining} left"


class Problem(NamedTuple):
    path: str
    skipped: bool
    problem: str


@dataclasses.dataclass(frozen=True)
class Done:
    """A recording, and the file that has its rows."""

    file: Path
    header: audio.Header
    stored: Path

    def tables(self, names: Sequence[str]) -> Iterator[pd.DataFrame]:
        """Its rows, some thousands at a time."""
        with self.stored.open("rb") as stream:
            while len(rows := np.fromfile(stream, detect.ROW, _ROWS_AT_ONCE)):
                yield table(self.file, self.header, rows, names)


def table(file: Path, header: audio.Header, rows: np.ndarray, names: Sequence[str]) -> pd.DataFrame:
    """With a `time` column, which is empty if the recorder did not say when it began."""
    start_s = rows["start"] / header.sample_rate
    return pd.DataFrame(
        {
            "path": paths.printable(file),
            "start_s": start_s,
            "end_s": rows["stop"] / header.sample_rate,
            "label": np.array(names, object)[rows["label"]],
            "score": rows["score"],
            "time": pd.Series(wav.began(file), range(len(rows)), "datetime64[us]")
            + pd.to_timedelta(start_s, "s"),
        }
    )


def find(given: Sequence[Path]) -> list[Path]:
    """The recordings that files and folders stand for, each once."""
    raise_all([f"{path} does not exist. Check the path." for path in given if not path.exists()])
    found: dict[Path, Path] = {}
    for file in (file for path in given for file in paths.recordings(path)):
        found.setdefault(file.resolve(), file)
    if not found:
        raise UserError(f"There is no audio in {', '.join(map(str, given))}. Give recordings.")
    return [*found.values()]


def run(
    model: Ensemble, recordings: Sequence[Path], options: detect.Options, folder: Path
) -> tuple[list[Done], list[Problem]]:
    """Predicts the recordings that `folder` has no rows of, or that have changed since."""
    headers, problems, done = {}, [], []
    for file in recordings:
        try:
            headers[file] = audio.header(file)
        except UserError as error:
            problems.append(Problem(paths.printable(file), True, str(error)))

    hours = {file: header.frames / header.sample_rate / 3600 for file, header in headers.items()}
    stored = {file: folder / f"{_key(file)}.rows" for file in headers}
    before = sum(hours[file] for file in headers if stored[file].exists())
    title, total = "Resuming" if before else "Listening", sum(hours.values())
    with tqdm.tqdm(desc=title, total=total + 1e-9, initial=before, bar_format=_BAR) as bar:
        for file, header in headers.items():
            try:
                if not stored[file].exists():
                    _predict(model, file, header, options, stored[file], bar)
            except UserError as error:
                problems.append(Problem(paths.printable(file), True, str(error)))
                continue
            done.append(Done(file, header, stored[file]))
            problems += [Problem(paths.printable(file), False, r) for r in remarks(model, header)]
    return done, problems


def remarks(model: Ensemble, header: audio.Header) -> list[str]:
    lowest = min(model.run.data.sample_rate.min(), model.config.data.sample_rate)
    narrow = (
        f"was recorded at {header.sample_rate} Hz, so it lacks high frequencies that all training "
        f"clips had ({lowest} Hz). Its scores may mislead."
    )
    return [*filter(None, [header.problem]), *[narrow] * int(header.sample_rate < lowest)]


def _predict(
    model: Ensemble,
    file: Path,
    header: audio.Header,
    options: detect.Options,
    stored: Path,
    bar: tqdm.tqdm,
) -> None:
    start, per_hour = bar.n, 3600 * header.sample_rate

    def heard(samples: int) -> None:
        bar.update(max(start + min(samples, header.frames) / per_hour - bar.n, 0))

    with files.writing(stored) as stream:
        for rows in detect.rows(model, file, header, options, heard):
            stream.write(rows.tobytes())
    heard(header.frames)


def _key(file: Path) -> str:
    status = file.stat()
    about = json.dumps([os.fsdecode(file.resolve()), status.st_size, status.st_mtime_ns])
    return hashlib.sha256(about.encode()).hexdigest()[:24]
