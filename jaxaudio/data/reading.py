"""Decides whether a folder holds class folders or annotated recordings, and never by a guess."""

import collections
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from jaxaudio.data import events, inventory, labels, paths, sheets
from jaxaudio.data.annotations import Recordings
from jaxaudio.data.events import Kind
from jaxaudio.errors import UserError

FOLDERS, ANNOTATIONS = "folders", "annotations"
GUESSES = "tables of a detector's unconfirmed guesses"
_CHOICE = f"Add --read-as={FOLDERS} or --read-as={ANNOTATIONS} to say which."


class Tables(NamedTuple):
    """A folder's tables, by what they are to its recordings.

    Attributes:
        marks: Annotations beyond doubt.
        maybe: Text files that are empty, unreadable or misnamed. Among annotations they are
            annotations too, and so must not be passed over without a word.
        lists: Tables that give whole recordings a label.
    """

    marks: list[Path]
    maybe: list[Path]
    lists: list[Path]
    guesses: list[Path]


def sort_tables(files: Sequence[Path], recordings: Recordings) -> Tables:
    found = Tables([], [], [], [])
    for file in filter(sheets.is_table, files):
        kind, is_named = events.kind_of(file), bool(recordings.of_table(file))
        if kind == Kind.GUESSES:
            found.guesses.append(file)
        elif kind == Kind.CLIPS:
            found.lists.append(file)
        elif kind in (Kind.RAVEN, Kind.LISTED) or (is_named and kind != Kind.OTHER):
            found.marks.append(file)
        elif file.suffix.lower() == ".txt" and (is_named or kind != Kind.OTHER):
            found.maybe.append(file)
    return found


def check_not_class_folders(
    root: Path, files: Sequence[Path], annotated: set[Path], tables: Sequence[Path]
) -> None:
    """Refuses annotations that may be strays among class folders.

    They are not strays if every folder has some, and they cover most of the recordings there.
    """
    by_folder = collections.defaultdict(list)
    for file in files:
        if len(parts := file.relative_to(root).parts) > 1:
            by_folder[parts[0]].append(file in annotated)
    covered = [has_table for own in by_folder.values() for has_table in own]
    is_whole = all(map(any, by_folder.values())) and sum(covered) > len(covered) / 2
    if len(by_folder) > 1 and not is_whole:
        raise UserError(
            f"{root} can be read two ways: as the class folders {inventory.some([*by_folder])}, or "
            f"as annotated recordings, since tables such as {tables[0]} mark {len(annotated)} of "
            f"its {len(files)} recordings. {_CHOICE}"
        )


def check_not_listed(
    root: Path, folder_of: dict[Path, str], lists: Sequence[Path], recordings: Recordings
) -> None:
    """Refuses class folders if a table among them gives their recordings other labels."""
    for path in lists:
        for name, label in events.listed_clips(path):
            folders = [folder_of.get(file, "") for file in recordings.called(name)]
            if folders and paths.folded(label) not in map(
                paths.folded, map(labels.spelled, folders)
            ):
                raise UserError(
                    f"{root} can be read two ways: {path} labels {name} {label!r}, but its folder "
                    f"does not. Give that table as DATA, with the columns path and label, or add "
                    f"--read-as={FOLDERS}."
                )
