"""Reads the plain samples of a WAV file straight from the disk.

FFmpeg could, but it takes several times as long, and stops where a stale header tells it to.
"""

import dataclasses
import os
import struct
from collections.abc import Callable, Iterator
from typing import BinaryIO

import numpy as np
from jaxtyping import Float, Shaped

from jaxaudio.data import riff

Samples = Float[np.ndarray, "_ _"]  # Frames by channels, where 1 is full scale.
BLOCK = 2**16  # Frames.
CUT_OFF = "is cut off: it ends before its header says"
STALE = "has more samples than its header says, as after a power cut"

_INTEGERS, _FLOATS, _EXTENSIBLE = 1, 3, 0xFFFE
_TYPES = {
    (_INTEGERS, 1): "u1",
    (_INTEGERS, 2): "i2",
    (_INTEGERS, 3): "i4",
    (_INTEGERS, 4): "i4",
    (_FLOATS, 4): "f4",
    (_FLOATS, 8): "f8",
}
_NEARLY = 2**16


@dataclasses.dataclass(frozen=True)
class Decoder:
    """An open WAV file.

    Attributes:
        frames: How many exist, whatever the header says.
        problems: What is wrong with the file, in words that follow its name.
        start: The offset of the first sample.
        width: The bytes of one sample.
    """

    stream: BinaryIO
    sample_rate: int
    channels: int
    frames: int
    problems: list[str]
    start: int
    width: int
    dtype: np.dtype

    @property
    def encoding(self) -> str:
        return f"{8 * self.width}-bit WAV"

    @property
    def bytes_read(self) -> int:
        return self.stream.tell()

    def blocks(self, wanted: Callable[[], int]) -> Iterator[tuple[int, Samples]]:
        """Yields each block with its first frame's number. It skips to the frame `wanted()`."""
        position, frame_bytes = 0, self.width * self.channels
        while (position := max(position, wanted())) < self.frames:
            count = min(BLOCK, self.frames - position)
            self.stream.seek(self.start + position * frame_bytes)
            raw = self.stream.read(count * frame_bytes)
            if len(raw) < count * frame_bytes:
                raise OSError(0, "it shrank while it was being read")
            yield position, to_float(self._numbers(raw)).reshape(count, self.channels)
            position += count

    def _numbers(self, raw: bytes) -> Shaped[np.ndarray, " samples"]:
        if self.width != 3:
            return np.frombuffer(raw, self.dtype)
        # Each sample is read with a neighbour's byte as its lowest, which the mask then clears.
        padded = raw + b"\0" if self.dtype.str.startswith(">") else b"\0" + raw
        return np.ndarray(len(raw) // 3, self.dtype, padded, strides=(3,)) & ~0xFF


def open_decoder(stream: BinaryIO) -> Decoder | None:
    """Returns None unless this is a WAV file of plain integers or floats."""
    chunks = [*riff.chunks(stream)]
    layout, data = (next((c for c in chunks if c.name == n), None) for n in (b"fmt ", b"data"))
    if not (layout and data):
        return None
    fields = riff.content(stream, layout, 26).ljust(26, b"\0")
    order = "<" if layout.order == "little" else ">"
    kind, channels, rate, frame_bytes, bits, inner_kind = struct.unpack(
        f"{order}HHI4xHH8xH", fields
    )
    width = (bits + 7) // 8
    if width == 3 and frame_bytes == 4 * channels:  # Each sample has a byte to spare.
        width = 4
    dtype = _TYPES.get((inner_kind if kind == _EXTENSIBLE else kind, width))
    if not (dtype and channels and rate):
        return None

    present = stream.seek(0, os.SEEK_END) - data.start
    size, problems = min(data.size, present), []
    if data.size > present + 1 and not _stands_for_unknown(data.size):
        problems.append(CUT_OFF)
    elif riff.samples_go_on(stream, data.start + data.size) or (
        present and _is_unfinished(chunks, data)
    ):
        size, problems = present, [STALE]
    elif any(chunk.name in (b"RIFF", b"data") for chunk in chunks if chunk != data):
        problems.append("has other sound joined to its end, which is left out")
    frames = size // (width * channels)
    return Decoder(
        stream, rate, channels, frames, problems, data.start, width, np.dtype(order + dtype)
    )


def to_float(numbers: Shaped[np.ndarray, "*shape"]) -> Float[np.ndarray, "*shape"]:
    """Scales samples of any type so that full scale is 1."""
    if numbers.dtype.kind == "f":
        with np.errstate(over="ignore", invalid="ignore"):  # The caller refuses such values.
            return numbers.astype(np.float32)
    scaled = numbers.astype(np.float32)
    scaled *= 2.0 ** (1 - 8 * numbers.itemsize)
    return scaled - 1 if numbers.dtype.kind == "u" else scaled


def _stands_for_unknown(size: int) -> bool:
    """Says whether a stated size is a stand-in.

    A program that writes to a pipe states nearly the largest that it can.
    """
    return any(abs(size - 2**bits) < _NEARLY for bits in (31, 32, 63, 64))


def _is_unfinished(chunks: list[riff.Chunk], data: riff.Chunk) -> bool:
    return not data.size and chunks[-1] == data
