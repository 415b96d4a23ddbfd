"""Writes and reads single files: whole or not at all, and with no format that can run code."""

import contextlib
import functools
import hashlib
import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import pandas as pd
import safetensors.numpy

from jaxaudio.errors import UserError

TRAIN_AGAIN = "train again with another --workdir"
_TEXT = ("fold", "path", "label", "predicted", "side", "file_digest", "sound")
# A spreadsheet would run this as a formula. One more apostrophe in front makes it text.
_FORMULA = r"'*(?![-+]?\d+\.?\d*\Z)[=+\-@\t\r]"
_GUARD = f"^'(?={_FORMULA})"
_GLANCES, _GLANCE_BYTES = 16, 4096
_DAMAGE = (OSError, ValueError, LookupError, TypeError, AttributeError, safetensors.SafetensorError)


@contextlib.contextmanager
def writing(path: Path) -> Iterator[BinaryIO]:
    """Leaves the old content or the new, even if the disk fills or the power fails."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.partial")
    try:
        with partial.open("wb") as stream:
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
        partial.replace(path)
    except OSError as error:
        if error.errno and not error.filename:  # A full disk does not say which file.
            error.filename = str(path)
        raise
    finally:
        partial.unlink(missing_ok=True)


def write(path: Path, content: bytes) -> None:
    with writing(path) as stream:
        stream.write(content)


def check_new(*paths: Path | None) -> None:
    for path in filter(None, paths):
        if path.exists():
            raise UserError(f"{path} exists already. Move it, or choose another --output.")


def stays_inside(path: Path) -> bool:
    """Says whether a path that a stored file gives is below the folder that it is relative to."""
    return not path.anchor and ".." not in path.parts


def digest(path: Path) -> str:
    """Returns the SHA-256 digest of a file's bytes."""
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def glance(stream: BinaryIO) -> str:
    """Returns a digest of an open file's size and a few of its bytes, which is quick to take."""
    size = os.fstat(stream.fileno()).st_size
    running = hashlib.sha256(str(size).encode())
    for part in range(_GLANCES):
        stream.seek(max(size - _GLANCE_BYTES, 0) * part // (_GLANCES - 1))
        running.update(stream.read(_GLANCE_BYTES))
    return running.hexdigest()[:24]


def write_arrays(path: Path, arrays: Mapping[str, Any]) -> None:
    # safetensors writes memory as it lies, which would scramble a transposed array.
    write(path, safetensors.numpy.save({k: np.asarray(v, order="C") for k, v in arrays.items()}))


def read_arrays(path: Path) -> dict[str, np.ndarray]:
    return safetensors.numpy.load(path.read_bytes())


def write_table(path: Path, table: pd.DataFrame) -> None:
    write(path, as_csv(table))


def as_csv(table: pd.DataFrame) -> bytes:
    return as_text(table).to_csv(index=False, float_format="%.8g", lineterminator="\n").encode()


def as_text(table: pd.DataFrame) -> pd.DataFrame:
    """Returns a table with no cell that a spreadsheet would run."""
    return _substitute(table, f"^(?={_FORMULA})", "'")


def read_table(path: Path) -> pd.DataFrame:
    # A label may well be NA or 007. Only an empty cell is missing.
    table = pd.read_csv(path, dtype=dict.fromkeys(_TEXT, str), keep_default_na=False, na_values="")
    return _substitute(table, _GUARD, "")


def guarded(text: str) -> str:
    """Returns a cell's text as `as_text` would leave it."""
    return re.sub(f"^(?={_FORMULA})", "'", text)


def unguarded(text: str) -> str:
    """Returns a cell's text without the apostrophe that `as_text` may have put in front."""
    return re.sub(_GUARD, "", text)


@contextlib.contextmanager
def intact(path: Path, remedy: str = TRAIN_AGAIN) -> Iterator[Path]:
    """Turns a failure to read a stored file into a message that names it."""
    try:
        yield path
    except UserError:
        raise
    except _DAMAGE as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else " ".join(str(error).split())
        raise UserError(
            f"{path} is missing, damaged or not jaxaudio's ({cause}). Restore it from a copy, or "
            f"{remedy}."
        ) from error


def _substitute(table: pd.DataFrame, pattern: str, new: str) -> pd.DataFrame:
    substitute = functools.cache(functools.partial(re.sub, pattern, new))  # Cells often repeat.

    def change(cell: Any) -> Any:
        return substitute(cell) if isinstance(cell, str) else cell

    changed = table.copy()
    for column in table.select_dtypes(exclude=["number", "bool", "datetime"]):
        changed[column] = table[column].map(change)
    return changed
