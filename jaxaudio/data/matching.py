"""Finds the recording that a table, or one of its rows, is of."""

import collections
import re
from collections.abc import Mapping, Sequence
from pathlib import Path, PureWindowsPath

from jaxaudio.data import columns, paths
from jaxaudio.errors import UserError

# What may follow a recording's name in its table's.
_ENDING = r"(\.table\.\d+|\.birdnet\.[\w.]+)?([-_. ](labels?|annotations?|selections?|events?))?$"


class Recordings:
    """A folder's recordings, by their names in any letter case."""

    def __init__(self, files: Sequence[Path]) -> None:
        self._by_name, self._by_stem = collections.defaultdict(list), collections.defaultdict(list)
        for file in files:
            self._by_name[paths.folded(file.name)].append(file)
            self._by_stem[paths.folded(file.stem)].append(file)
        self._folders = {file.parent for file in files}
        self._folder_names = {paths.folded(folder.name) for folder in self._folders}

    def named_by(self, text: str) -> list[Path]:
        """Returns those with a path's name or, since they may have been converted, its stem."""
        name = paths.folded(re.split(r"[\\/]", text)[-1])
        stem = name.rpartition(".")[0] if paths.is_audio(Path(name)) else name
        found = self._by_name.get(name) or self._by_stem.get(stem, [])
        return [file for file in found if not paths.is_video(file)] or found

    def of_table(self, path: Path) -> list[Path]:
        """Returns those called a, for a.txt, a.wav.txt, a_labels.txt or Raven's own name."""
        name = paths.folded(path.stem)
        return self.named_by(name) or self.named_by(re.sub(_ENDING, "", name, count=1))

    def beginning(self, name: str) -> bool:
        """Says whether a name is a recording's with more words after it."""
        breaks = (match.start() for match in re.finditer(r"[-_. ]", name))
        return any(self.named_by(name[:end]) for end in breaks)

    def column_of(self, cells: Mapping[str, Sequence[str]]) -> str | None:
        """Returns the column that names recordings, if any. Whole paths are preferred."""
        naming = [
            name
            for name in columns.matching(columns.FILE, cells)
            if any(paths.is_audio(Path(text)) or self.named_by(text) for text in {*cells[name]})
        ]
        return min(naming, key=lambda name: "path" not in name, default=None)

    def pick(self, table: Path, text: str | None = None, line: int = 1) -> Path:
        """Returns the recording that a row's `text` names, or else that the table is named after.

        Of several with one name, it is that whose folders agree best with the row's or table's.
        """
        candidates = self.of_table(table) if text is None else self.named_by(text)
        if text == "":
            raise UserError(f"{table}, line {line} names no recording. Fill that in.")
        if not candidates and text is None:
            raise UserError(
                f"{table} has no recording of its name. Name both alike, or move it away."
            )
        said = [*map(paths.folded, reversed(PureWindowsPath(text or "").parent.parts))]

        def agreement(file: Path) -> tuple[int, bool, int]:
            folders = map(paths.folded, reversed(file.parent.parts))
            pairs = [a == b for a, b in zip(said, folders, strict=False)]
            shared = len({*file.parent.parts} & {*table.parent.parts})
            return [*pairs, False].index(False), file.parent == table.parent, shared

        ranked = sorted(candidates, key=agreement, reverse=True)
        if not ranked or self._is_of_another_site(ranked[0], table, said):
            raise UserError(
                f"{table}, line {line}: there is no recording {text or table.stem!r} in its "
                "folder. Copy it there, or correct the name."
            )
        if len(ranked) > 1 and agreement(ranked[1]) == agreement(ranked[0]):
            raise UserError(
                f"{table} could be of {ranked[0]} or of {ranked[1]}. Rename or move one."
            )
        return ranked[0]

    def _is_of_another_site(self, file: Path, table: Path, said: Sequence[str]) -> bool:
        """Recorders at two sites often give their files the same names."""
        if said:
            return said[0] in self._folder_names - {*map(paths.folded, file.parent.parts)}
        is_below_or_above = table.parent in file.parents or file.parent in table.parents
        return table.parent in self._folders and not is_below_or_above
