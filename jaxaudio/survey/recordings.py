"""The recordings behind a table of detections: where each lies, and when and how long it was."""

import contextlib
import datetime
import functools
import os
from collections.abc import Iterator, Sequence
from pathlib import Path, PureWindowsPath
from typing import Any

import pandas as pd

from jaxaudio import parallel, progress
from jaxaudio.data import audio, inventory, matching, paths, recorders
from jaxaudio.errors import UserError, raise_all
from jaxaudio.storage import detections, files
from jaxaudio.survey.table import Table

_OF_A_FILE = ["path", "location", "glance", "content", "seconds"]
_FIELDS = [*_OF_A_FILE, "began", "serial", "latitude", "longitude"]


class Recordings:
    """Those that the table names, in its order, and then any others that its record has.

    No recording is opened until it is asked for.

    Attributes:
        facts: The `_FIELDS` of each, as far as the record, the table or its name tell them.
        record: What `predict` or `search` kept beside the table, if that is there.
        folders: Where the user says that the recordings are.
    """

    def __init__(
        self, table: Table, record: detections.Record | None, folders: Sequence[Path]
    ) -> None:
        raise_all([f"{own} does not exist. Check --audio." for own in folders if not own.exists()])
        self.named, self.record, self.folders = table.named, record, folders
        self._home = table.source if table.source.is_dir() else table.source.parent
        entries = record.recordings.values() if record else ()
        heard = {own.number + 1: own for own in entries}
        # Our Raven tables have the location in place of the path.
        by_path = {paths.printable(own.location): number for number, own in heard.items()}
        by_path |= {own.path: number for number, own in heard.items()}
        rows = []
        for row in table.named.itertuples():
            known = heard.pop(by_path.get(row.path, 0) if pd.isna(row.number) else row.number, None)
            rows.append((_of_record(known) if known else _of_table(row)) | {"path": row.path})
        rows += map(_of_record, heard.values())
        self.facts = pd.DataFrame(rows, columns=_FIELDS, dtype=object)
        self.file = functools.cache(self._file)

    def _file(self, recording: int) -> Path | None:
        """Returns where a recording is now. Another card's file at the same path does not count."""
        path, location, glance = self.facts.loc[recording, ["path", "location", "glance"]]
        table = self.named.table.get(recording, self._home / "table")

        def is_it(file: Path) -> bool:
            with contextlib.suppress(UserError, OSError), audio.bytes_of(file) as stream:
                return pd.isna(glance) or not glance or files.glance(stream) == glance
            return False

        written = Path(path.replace("\\", "/"))
        places = [*map(_absolute, [table.parent / written, written])]
        if pd.notna(location):
            places.insert(0, Path(location))
        elif self.folders:  # Nothing could tell another file of that name from the one meant.
            places = [own for own in places if own in self.listed]
        if found := next(filter(is_it, places), None):
            return found
        if pd.notna(glance) and glance:
            return next(filter(is_it, self._by_name.named_by(path)), None)
        with contextlib.suppress(UserError):
            return self._by_name.pick(_absolute(table), path)
        return None

    @functools.cached_property
    def listed(self) -> dict[Path, None]:
        """The recordings in the `folders`, in order."""
        return dict.fromkeys(file for folder in self.folders for file in _audio_in(folder))

    @functools.cached_property
    def _by_name(self) -> matching.Recordings:
        return matching.Recordings([*(self.listed if self.folders else _audio_in(self._home))])

    def measured(self) -> tuple[pd.DataFrame, list[str]]:
        """Returns the `facts` of all that was listened to, each with its length, and notes."""
        facts, notes = self.facts.copy(), []
        if self.record and self.record.skipped:
            names = inventory.some([path for path, _ in self.record.skipped.values()])
            notes.append(f"These could not be read, so count as not recorded: {names}.")
        unknown = facts[facts.location.isna()]
        found = {row: file for row in unknown.index if (file := self.file(row))}
        if lost := unknown.path[unknown.seconds.isna() & ~unknown.index.isin([*found])].tolist():
            raise UserError(
                f"The lengths of {len(lost)} recordings are not known, since they were not found: "
                f"{inventory.some(lost)}. Give --audio and their folder."
            )
        if len(unknown) or not self.record:
            # The table is not just the record's: its paths were changed, or others were added.
            facts = facts[~facts.location.isin([*map(os.path.realpath, found.values())])]
            named = {*found.values(), *map(Path, facts.location.dropna())}
            found |= dict(enumerate(self._without_rows(named), len(self.facts)))

        rows, unread = facts.to_dict("index"), []
        for (row, file), own in zip(found.items(), _of_files([*found.values()]), strict=True):
            if isinstance(own, dict):
                said = rows.get(row, {"path": paths.printable(file)})
                rows[row] = said | {name: value for name, value in own.items() if value is not None}
            elif row in rows:
                raise UserError(f"{file} {own}")
            else:
                unread.append(paths.printable(file))
        if unread:
            notes.append(
                f"These cannot be read, so count as not recorded: {inventory.some(unread)}."
            )
        if rows:
            return pd.DataFrame([*rows.values()], columns=_FIELDS, dtype=object), notes
        raise UserError("The table names no recording. Give --audio and those that were analysed.")

    def _without_rows(self, named: set[Path]) -> list[Path]:
        """Returns the recordings in which nothing was found, which a table alone cannot tell."""
        if self.folders:
            return [file for file in self.listed if file not in named]
        is_whole = self.named.end_s.notna().all() or (
            self.named.table.is_unique and len(self.named) > 1
        )
        if is_whole or not named:  # There is a row, or a table, even for a recording with no calls.
            return []
        root = Path(os.path.commonpath([file.parent for file in named]))
        others = [file for file in _audio_in(root) if file not in named]
        if others:
            raise UserError(
                f"{len(others)} recordings in {root} have no row, such as {others[0].name}. Either "
                "nothing was heard in them, or they were not analysed. Give --audio and the "
                f"recordings that were: for all of them, --audio={root}."
            )
        return []


def _absolute(path: Path) -> Path:
    """Links are not followed, since a link's own name and folder say its time and site."""
    return Path(os.path.abspath(path))  # noqa: PTH100


def _audio_in(given: Path) -> list[Path]:
    found = filter(paths.is_audio, inventory.walk(given)) if given.is_dir() else [given]
    return [*map(_absolute, found)]


def _of_record(own: detections.Recording) -> dict[str, Any]:
    began = datetime.datetime.fromisoformat(own.began) if own.began else None
    return vars(own) | {"began": began, "seconds": own.frames / own.sample_rate}


def _of_table(row: Any) -> dict[str, Any]:
    """Returns what the columns of a recording's first row say, or else its name."""
    named = recorders.of_name(PureWindowsPath(row.path).stem)
    began = named.began
    with contextlib.suppress(ValueError, TypeError):  # A spreadsheet may have reworded the time.
        began = datetime.datetime.fromisoformat(row.time) - datetime.timedelta(seconds=row.start_s)
        began = began.replace(tzinfo=recorders.zone(row.zone if pd.notna(row.zone) else None))
    said = (
        pd.to_numeric(str(x).replace(",", "."), "coerce") for x in (row.latitude, row.longitude)
    )
    latitude, longitude = named.position or said
    return {
        "began": began,
        "serial": row.recorder if pd.notna(row.recorder) else named.serial,
        "latitude": latitude,
        "longitude": longitude,
        "seconds": row.end_s,
    }


def _of_files(found: list[Path]) -> Iterator[dict[str, Any] | UserError]:
    if found:
        with progress.bar("Measuring the recordings", len(found)) as bar:
            for own in parallel.each(_of_file, found):
                bar.update()
                yield own


def _of_file(file: Path) -> dict[str, Any] | UserError:
    try:
        header = audio.header(file)
        with audio.opened(file) as sound:
            began, serial, position, *_ = sound.recorder
    except UserError as error:
        return error
    latitude, longitude = position or (None, None)
    return {
        "location": str(file),
        "began": began,
        "serial": serial,
        "latitude": latitude,
        "longitude": longitude,
        "seconds": header.frames / header.sample_rate,
    }
