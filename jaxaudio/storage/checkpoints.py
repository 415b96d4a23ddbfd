"""A network's state in mid-training. A damaged one costs only the time to train it again."""

import contextlib
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import safetensors

from jaxaudio.storage import files

_CHECKSUM = "checksum"


def write(path: Path, arrays: Mapping[str, Any]) -> None:
    files.write_arrays(path, {**arrays, _CHECKSUM: np.uint32(_checksum(arrays))})


def read(path: Path) -> dict[str, np.ndarray] | None:
    """Returns the arrays that were written, or None if they are absent or damaged."""
    with contextlib.suppress(FileNotFoundError, safetensors.SafetensorError):
        arrays = files.read_arrays(path)
        stored = arrays.pop(_CHECKSUM, None)  # Format version 1 has none.
        if stored is None or stored == _checksum(arrays):
            return arrays
    return None


def _checksum(arrays: Mapping[str, Any]) -> int:
    checksum = 0
    for name in sorted(arrays):
        checksum = zlib.crc32(np.asarray(arrays[name]).tobytes(), checksum)
    return checksum
