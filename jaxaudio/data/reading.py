"""Decides whether a folder holds class folders or annotated recordings, and never by a guess."""

import collections
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from jaxaudio.data import inventory, kinds, sheets
from jaxaudio.data.kinds import Kind
from jaxaudio.data.matching import Recordings
from jaxaudio.errors import UserError

FOLDERS, ANNOTATIONS = "folders", "annotations"
GUESSES = "tables of a detector's unconfirmed guesses"
_CHOICE = f"Add --read-as={FOLDERS} or --read-as={ANNOTATIONS} to say which."


class Tables(NamedTuple):
    """A folder's tables, by what they are to its recordings.

    Attributes:
        marks: Annotations beyond doubt.
        maybe: Tables that are empty, unreadable or misnamed. Among annotations they are
            annotations too, and so must not be passed over without a word.
        others: All that are neither these nor a detector's guesses, with those of `maybe`.
    """

    marks: list[Path]
    maybe: list[Path]
    others: list[Path]
    guesses: list[Path]


def sort_tables(files: Sequence[Path], recordings: Recordings) -> Tables:
    found = Tables([], [], [], [])
    for file in filter(sheets.is_table, files):
        kind, is_named = kinds.kind_of(file, recordings), bool(recordings.of_table(file))
        if kind == Kind.GUESSES:
            found.guesses.append(file)
        elif kind in (Kind.RAVEN, Kind.LISTED) or (is_named and kind != Kind.OTHER):
            found.marks.append(file)
        else:
            found.others.append(file)
            is_text = file.suffix.lower() == ".txt" and (is_named or kinds.is_tabbed(file))
            if is_text or (kind != Kind.OTHER and recordings.beginning(file.name)):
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


def check_not_sites(
    root: Path, folder_of: dict[Path, str], tables: Sequence[Path], recordings: Recordings
) -> None:
    """Refuses class folders if a table suggests that they are sites, each with several classes."""
    remedy = f"If the folders are the classes, add --read-as={FOLDERS}."
    for path in tables:
        if kinds.may_mark_events(path, recordings):
            raise UserError(
                f"{root} can be read two ways: {path} seems to mark events, but cannot be used as "
                "it is. Give it the columns file, start, end and label, or name it after its "
                f"recording. {remedy}"
            )
        by_folder = collections.defaultdict(set)
        for file, label in kinds.listed_labels(path, recordings):
            by_folder[folder_of.get(file, ".")].add(label)
        for folder, labels in by_folder.items():
            if len(labels) > 1:
                raise UserError(
                    f"{root} can be read two ways: {path} labels the recordings in {folder} as "
                    f"{inventory.some(sorted(labels))}. To use those, give that table as DATA, "
                    f"with the columns path and label. {remedy}"
                )
