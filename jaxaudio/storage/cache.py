"""What is slow to make but can be made again, on disk. Any of it may be deleted between runs.

An entry's name ends in the checksum of its content, so a damaged one is noticed and made again.
"""

import contextlib
import functools
import hashlib
import logging
import os
import shutil
import tempfile
import threading
import time
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import IO

import numpy as np
import platformdirs
from jaxtyping import UInt8

from jaxaudio.errors import UserError

Put = Callable[[int, bytes], None]  # Writes at an offset, from any thread.

_ARRAY_BYTES = 10 * 2**30
_ABANDONED_S = 24 * 3600
_READ_BYTES = 2**20


def home() -> Path:
    return Path(os.environ.get("JAXAUDIO_CACHE") or platformdirs.user_cache_dir("jaxaudio"))


def folder(name: str) -> Path:
    """Returns a folder in the cache, or one that lasts for this process if that is unwritable."""
    path = home() / name
    try:
        path.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=path).close()
    except OSError:
        path = Path(_stand_in(home()).name, name)
        path.mkdir(parents=True, exist_ok=True)
    return path


@functools.cache
def _stand_in(path: Path) -> tempfile.TemporaryDirectory[str]:
    message = "Cannot write to %s, so nothing is cached. JAXAUDIO_CACHE names another folder."
    logging.getLogger(__name__).warning(message, path)
    return tempfile.TemporaryDirectory(ignore_cleanup_errors=True)


def kept(kind: str, key: str, make: Callable[[Path], object], suffix: str = "") -> Path:
    """Returns a file or folder that is just as `make` once wrote it.

    Args:
        kind: The cache's folder for such things.
        key: Says all that the content depends on.
        make: Writes the content at the path that it is given.
        suffix: Ends the entry's name.
    """
    parent, stem = folder(kind), hashlib.sha256(key.encode()).hexdigest()[:32]
    for path in parent.glob(f"{stem}-*"):
        with contextlib.suppress(OSError):  # Another run is replacing it.
            if path.name == f"{stem}-{_checksum(path)}{suffix}":
                os.utime(path)
                return path
            _delete(path)
    with tempfile.TemporaryDirectory(dir=parent) as scratch:
        made = Path(scratch, f"new{suffix}")
        make(made)
        path = parent / f"{stem}-{_checksum(made)}{suffix}"
        try:
            made.replace(path)
        except OSError:
            if not path.exists():  # If it does, another run was quicker.
                raise
    return path


def mapped(
    size: int, fill: Callable[[Put], object], *, what: str, key: str | None = None
) -> UInt8[np.ndarray, " size"]:
    """Returns a read-only array in a file, which the system holds in memory only as far as it fits.

    It is aligned so that all CPU devices use it without a copy.

    Args:
        size: In bytes.
        fill: Writes the content; the rest is zeros. It does not write through the map, where a
            full disk would be a crash and not an error.
        what: Names the content, for a message.
        key: Says all that the content depends on, if it is to be kept for later runs.
    """
    arrays = folder("arrays")
    if key is None:
        with tempfile.TemporaryFile(dir=arrays) as stream:
            _write(stream, arrays, size, fill, what)
            return np.memmap(stream, mode="r", shape=size)

    def make(path: Path) -> None:
        _evict(arrays, _ARRAY_BYTES - size)
        with path.open("wb") as stream:
            _write(stream, arrays, size, fill, what)

    return np.memmap(kept("arrays", key, make), mode="r", shape=size)


def large(key: str, make: Callable[[Path], object]) -> Path:
    """Returns a file as `kept` does. It makes room for itself, and may have to give way."""

    def with_room(path: Path) -> None:
        make(path)
        _evict(folder("arrays"), _ARRAY_BYTES - path.stat().st_size)

    return kept("arrays", key, with_room)


def _write(
    stream: IO[bytes], parent: Path, size: int, fill: Callable[[Put], object], what: str
) -> None:
    if size > (free := shutil.disk_usage(parent).free):
        raise UserError(
            f"{what} need {size / 2**30:.1f} GiB, and {parent} has {free / 2**30:.1f} GiB free. "
            "Set JAXAUDIO_CACHE to a folder with room, or lower config.data.clip_seconds or "
            "config.data.sample_rate."
        )
    lock = threading.Lock()

    def put(offset: int, content: bytes) -> None:
        with lock:
            stream.seek(offset)
            stream.write(content)

    stream.truncate(size)
    fill(put)
    stream.flush()


def _checksum(path: Path) -> str:
    checksum = 0
    for file in filter(Path.is_file, sorted([path, *path.rglob("*")])):
        checksum = zlib.crc32(os.fsencode(file.relative_to(path)), checksum)
        with file.open("rb") as stream:
            while content := stream.read(_READ_BYTES):
                checksum = zlib.crc32(content, checksum)
    return f"{checksum:08x}"


def _delete(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink()


def _evict(arrays: Path, room: int) -> None:
    """Deletes what a killed run left, and the arrays used longest ago until the rest fit `room`."""
    with contextlib.suppress(OSError):  # Another run is doing the same.
        for path in sorted(arrays.iterdir(), key=os.path.getmtime, reverse=True):
            if not path.is_dir():
                if (room := room - path.stat().st_size) < 0:
                    path.unlink()
            elif time.time() - path.stat().st_mtime > _ABANDONED_S:
                shutil.rmtree(path)
