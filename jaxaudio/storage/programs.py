"""JAX's cache of compiled programs, which JAX itself would never mend."""

import contextlib
import zlib
from pathlib import Path

import jax

from jaxaudio.storage import cache

_MOST_BYTES = 2**30
_ZSTANDARD = b"\x28\xb5\x2f\xfd"  # JAX compresses with this where it can, and else with zlib.


def keep() -> None:
    """Turns the cache on, unless the user has set up their own."""
    if not jax.config.values["jax_compilation_cache_dir"]:
        folder = cache.folder("programs")
        drop_damaged(folder)
        jax.config.update("jax_compilation_cache_dir", str(folder))
        jax.config.update("jax_compilation_cache_max_size", _MOST_BYTES)
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.2)


def drop_damaged(folder: Path) -> None:
    """Deletes those programs, of all that changed since the last call, that do not decompress."""
    stamp = folder / "checked"
    since = stamp.stat().st_mtime if stamp.exists() else 0
    with contextlib.suppress(OSError):  # Another run is doing the same.
        stamp.touch()
        for path in folder.glob("*-cache"):
            if path.stat().st_mtime >= since and not _is_whole(path.read_bytes()):
                path.unlink()


def _is_whole(content: bytes) -> bool:
    try:
        return content.startswith(_ZSTANDARD) or bool(zlib.decompress(content))
    except zlib.error:
        return False
