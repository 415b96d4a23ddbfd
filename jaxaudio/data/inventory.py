"""Sorts all that lies under a folder, so that each file is either used or named as left out."""

import collections
import dataclasses
import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

from jaxaudio.data import paths
from jaxaudio.errors import UserError, raise_all
from jaxaudio.storage import claims

NOT_AUDIO = "files that are not audio"
UNREADABLE = "folders that cannot be opened"
_MOST_NAMED = 5
# What operating systems, recorders and other programs leave about. Only these go unmentioned.
_CLUTTER = re.compile(
    r"\._.*|\.ds_store|\.trash.*|\.spotlight-v100|\.fseventsd|\.temporaryitems|__macosx|@eadir"
    r"|\$recycle\.bin|system volume information|thumbs\.db|desktop\.ini|lost\+found|\.git.*"
    r"|\.ipynb_checkpoints|__pycache__|~\$.*|\.~lock.*|config\.txt",
    re.IGNORECASE,
)


@dataclasses.dataclass
class LeftOut:
    """Files and folders that were not used, by the reason, which is a plural noun."""

    by_reason: dict[str, list[Path]] = dataclasses.field(
        default_factory=lambda: collections.defaultdict(list)
    )

    def add(self, reason: str, found: Iterable[Path]) -> None:
        for path in found:
            self.by_reason[reason].append(path)

    def named(self, root: Path | None = None) -> dict[str, list[str]]:
        """Returns every path as text, from `root` if that is given."""
        return {
            reason: [paths.printable(p.relative_to(root).as_posix() if root else p) for p in found]
            for reason, found in self.by_reason.items()
        }

    def sentences(self, root: Path | None = None) -> list[str]:
        return [
            f"Left out, {reason}: {len(names)} ({some(names)})."
            for reason, names in self.named(root).items()
        ]


def some(names: Sequence[str]) -> str:
    """Lists the first few names, and counts the rest."""
    rest = len(names) - _MOST_NAMED
    return ", ".join(names[:_MOST_NAMED]) + (f" and {rest} more" if rest > 0 else "")


def is_clutter(path: Path) -> bool:
    return bool(_CLUTTER.fullmatch(path.name))


def walk(
    folder: Path, left_out: LeftOut | None = None, above: frozenset[Path] = frozenset()
) -> Iterator[Path]:
    """Yields the user's files in order. It follows links, except to a folder that it is inside."""
    left_out = left_out or LeftOut()
    above |= {folder.resolve()}
    # As paths, Windows would sort them without regard to case, and so get other folds.
    for path in sorted(folder.iterdir(), key=str):
        if is_clutter(path):
            continue
        if path.name.startswith("."):
            left_out.add("hidden files and folders", [path])
        elif not path.is_dir():
            yield path
        elif not os.access(path, os.R_OK | os.X_OK):
            left_out.add(UNREADABLE, [path])
        elif _is_output(path):
            left_out.add("folders that jaxaudio wrote", [path])
        elif path.resolve() not in above:
            yield from walk(path, left_out, above)


def recordings(
    given: Sequence[Path], also: Callable[[Path], bool] = lambda _: False
) -> tuple[list[Path], LeftOut]:
    """Returns the recordings that files and folders stand for, each once, and what else is there.

    `also` picks out other files that count as recordings.
    """
    raise_all([f"{path} does not exist. Check the path." for path in given if not path.exists()])
    found: dict[Path, Path] = {}
    left_out = LeftOut()
    for path in given:
        for file in walk(path, left_out) if path.is_dir() else [path]:
            if file == path or paths.is_audio(file) or also(file):
                found.setdefault(Path(os.path.realpath(file)), file)
            else:
                left_out.add(NOT_AUDIO, [file])
    if not found:
        said = f"There is no audio in {', '.join(map(str, given))}. Give recordings."
        raise UserError(" ".join([said, *left_out.sentences()]))
    return [*found.values()], left_out


def _is_output(folder: Path) -> bool:
    """Says whether a folder is a run, a study or part of a batch, with no audio put into it."""
    beside = folder.with_name(f"{folder.name}.parts") / claims.BATCH  # Of Audacity labels.
    marks = [beside, *(folder / name for name in (claims.RUN, claims.STUDY, claims.BATCH))]
    return any(map(os.path.exists, marks)) and not any(map(paths.is_audio, folder.rglob("*")))
