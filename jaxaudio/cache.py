"""What is slow to make but can be made again, on disk. Any of it may be deleted between runs."""

import contextlib
import functools
import hashlib
import logging
import os
import shutil
import tempfile
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import IO

import jax
import numpy as np
import platformdirs
from jaxtyping import UInt8

from jaxaudio.errors import UserError

Put = Callable[[int, bytes], None]  # Writes at an offset, from any thread.

_ARRAY_BYTES, _PROGRAM_BYTES = 10 * 2**30, 2**30
_ABANDONED_S = 24 * 3600


def folder() -> Path:
    path = Path(os.environ.get("JAXAUDIO_CACHE") or platformdirs.user_cache_dir("jaxaudio"))
    try:
        path.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=path).close()
    except OSError:
        return Path(_stand_in(path).name)
    return path


@functools.cache
def _stand_in(path: Path) -> tempfile.TemporaryDirectory[str]:
    message = "Cannot write to %s, so nothing is cached. JAXAUDIO_CACHE names another folder."
    logging.getLogger(__name__).warning(message, path)
    return tempfile.TemporaryDirectory(ignore_cleanup_errors=True)


def keep_programs() -> None:
    """Turns on JAX's cache of compiled programs, unless the user has set up their own."""
    if not jax.config.values["jax_compilation_cache_dir"]:
        jax.config.update("jax_compilation_cache_dir", str(folder() / "programs"))
        jax.config.update("jax_compilation_cache_max_size", _PROGRAM_BYTES)
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.2)


def mapped(
    size: int, fill: Callable[[Put], object], *, what: str, key: str | None = None
) -> UInt8[np.ndarray, " size"]:
    """A read-only array in a file, which the system holds in memory only as far as it fits.

    It is aligned so that all CPU devices use it without a copy.

    Args:
        size: In bytes.
        fill: Writes the content; the rest is zeros. It does not write through the map, where a
            full disk would be a crash and not an error.
        what: Names the content, for a message.
        key: Says all that the content depends on, if it is to be kept for later runs.
    """
    home = folder() / "arrays"
    home.mkdir(exist_ok=True)
    if key is None:
        with tempfile.TemporaryFile(dir=home) as stream:
            return _write(stream, home, size, fill, what)

    path = home / hashlib.sha256(key.encode()).hexdigest()
    with contextlib.suppress(FileNotFoundError, ValueError):  # Absent, or cut short.
        os.utime(path)
        return np.memmap(path, mode="r", shape=size)
    _evict(home, _ARRAY_BYTES - size)
    with tempfile.TemporaryDirectory(dir=home) as scratch:
        with Path(scratch, path.name).open("w+b") as stream:
            _write(stream, home, size, fill, what)
            os.fsync(stream.fileno())
        Path(stream.name).replace(path)
    return np.memmap(path, mode="r", shape=size)


def _write(
    stream: IO[bytes], home: Path, size: int, fill: Callable[[Put], object], what: str
) -> UInt8[np.ndarray, " size"]:
    if size > (free := shutil.disk_usage(home).free):
        raise UserError(
            f"{what} need {size / 2**30:.1f} GiB, and {home} has {free / 2**30:.1f} GiB free. Set "
            "JAXAUDIO_CACHE to a folder with room, or lower config.data.clip_seconds or "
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
    return np.memmap(stream, mode="r", shape=size)


def _evict(home: Path, room: int) -> None:
    """Deletes what a killed run left, and the arrays used longest ago until the rest fit `room`."""
    with contextlib.suppress(OSError):  # Another run is doing the same.
        for path in sorted(home.iterdir(), key=os.path.getmtime, reverse=True):
            if not path.is_dir():
                if (room := room - path.stat().st_size) < 0:
                    path.unlink()
            elif time.time() - path.stat().st_mtime > _ABANDONED_S:
                shutil.rmtree(path)
