"""Joins tables of events to the recordings that they are of."""

import collections
import math
import re
from collections.abc import Sequence
from pathlib import Path, PureWindowsPath

import pandas as pd

from jaxaudio.data import channels, events, paths
from jaxaudio.data.labels import BACKGROUND
from jaxaudio.errors import UserError, raise_all

UNNAMED = "event"  # The label, if no annotation has one.
# What may follow a recording's name in its table's.
_ENDING = r"(\.\w{2,4})??(\.table\.\d+)?([-_. ](labels?|annotations?|selections?|events?))?$"


class Recordings:
    """Finds recordings by name, in any letter case."""

    def __init__(self, files: Sequence[Path]) -> None:
        self._by_name, self._by_stem = collections.defaultdict(list), collections.defaultdict(list)
        for file in files:
            self._by_name[paths.folded(file.name)].append(file)
            self._by_stem[paths.folded(file.stem)].append(file)

    def called(self, name: str) -> list[Path]:
        """Returns those of that name or, since a recording may have been converted, of its stem."""
        name = paths.folded(name)
        stem = Path(name).stem if paths.is_audio(Path(name)) else name
        return self._by_name.get(name) or self._by_stem.get(stem, [])

    def of_table(self, path: Path) -> list[Path]:
        """Returns those called a, for a.txt, a.wav.txt, a_labels.txt or Raven's own name."""
        name = paths.folded(path.stem)
        return self.called(name) or self.called(re.sub(_ENDING, "", name, count=1))


def read(
    root: Path, tables: Sequence[Path], recordings: Recordings
) -> tuple[pd.DataFrame, list[str]]:
    """Returns a listing's rows for the intervals that `tables` mark, and the columns of labels.

    A table without rows says that its whole recording is background.
    """
    found, problems = [], []
    for path in tables:
        try:
            found.append(events.read(path))
        except UserError as error:
            problems.append(str(error))
    raise_all(problems)
    columns, parts = events.label_columns(found), []
    for table in found:
        try:
            parts.append(_placed(table, columns.get(table.path), recordings))
        except UserError as error:
            problems.append(str(error))
    raise_all(problems)
    clips = pd.concat(parts, ignore_index=True)
    if (clips.label == BACKGROUND).all():
        raise UserError(f"The tables in {root} mark no sound. Annotate some, and export again.")
    _check_filled(clips)
    if "channel" in clips:
        clips["channel"] = clips.channel.fillna(channels.AUTOMATIC).astype(int)
    # Raven lists a selection once for each view.
    clips = clips.drop_duplicates([*clips.filter(["file", "start_s", "end_s", "label", "channel"])])
    clips = clips.assign(
        path=[paths.printable(file.relative_to(root).as_posix()) for file in clips.file],
        label=clips.label.replace("", UNNAMED),
        annotated=True,
    )
    written = {own.columns[name] for own in found if (name := columns.get(own.path))}
    return clips.reset_index(drop=True), sorted(written - {""})


def _placed(table: events.Table, column: str | None, recordings: Recordings) -> pd.DataFrame:
    """Returns a table's rows with their `label`, `file` and `origin`."""
    path, own = table.path, recordings.of_table(table.path)
    if len(table.rows):
        rows = table.rows.assign(label=events.labels_of(table, column))
    else:
        whole = {"start_s": math.nan, "end_s": math.nan, "label": BACKGROUND, "as_played": True}
        rows = pd.DataFrame(whole, [1] if own else [])
    if "of" in rows:
        first_lines = rows.of.drop_duplicates()
        named = {
            of: _pick(path, recordings.called(of.name), of, n) for n, of in first_lines.items()
        }
        files = [named[of] for of in rows.pop("of")]
    else:
        files = [_pick(path, own)] * len(rows) if len(rows) else []
    origins = (f"{file} ({path}, line {n})" for file, n in zip(files, rows.index, strict=True))
    return rows.assign(file=files, origin=[*map(paths.printable, origins)])


def _check_filled(clips: pd.DataFrame) -> None:
    is_event = clips.label != BACKGROUND
    lacks = {"times": clips.start_s.isna() & is_event}
    if (clips.label[is_event] != "").any():
        lacks["label"] = clips.label == ""
    lacks |= {name: clips[name].isna() for name in clips.filter(["group", "fold", "split"])}
    raise_all(
        [
            f"{origin} has no {name}, though other rows do. Fill that in, or delete the row."
            for name, rows in lacks.items()
            for origin in clips.origin[rows]
        ]
    )


def _pick(
    path: Path, candidates: Sequence[Path], named: PureWindowsPath | None = None, line: object = 1
) -> Path:
    """Of recordings with one name, returns that whose folders agree best with the row or table."""
    if not candidates and named is not None:
        raise UserError(
            f"{path}, line {line}: there is no recording {named.name!r} in or below the data's "
            "folder. Copy it there."
        )
    if not candidates:
        raise UserError(f"{path} has no recording of its name. Name both alike, or move it away.")

    def agreement(file: Path) -> tuple[int, bool, int]:
        said = [*map(paths.folded, reversed(named.parent.parts))] if named else []
        folders = map(paths.folded, reversed(file.parent.parts))
        pairs = [a == b for a, b in zip(said, folders, strict=False)]
        shared = len({*file.parent.parts} & {*path.parent.parts})
        return [*pairs, False].index(False), file.parent == path.parent, shared

    best, *rest = sorted(candidates, key=agreement, reverse=True)
    if rest and agreement(rest[0]) == agreement(best):
        raise UserError(f"{path} could be of {best} or of {rest[0]}. Rename or move one.")
    return best
