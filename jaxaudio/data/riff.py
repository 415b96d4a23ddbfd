"""The chunks of a WAV file, and of its forms for over 4 GiB: RF64 and Wave64."""

import os
import re
from collections.abc import Iterator
from typing import BinaryIO, NamedTuple

_LEAST_LOST = 1024  # Bytes. Fewer after the samples are some program's padding.
_CUT_METADATA = 2**16  # A last chunk may lack so many of its bytes and still be taken for one.
_IN_DS64 = 2**32 - 1  # As the size of RF64's samples, this points to the chunk `ds64`.


class Chunk(NamedTuple):
    """A chunk's name, and the offset and stated size of its content."""

    name: bytes
    start: int
    size: int


def chunks(stream: BinaryIO) -> Iterator[Chunk]:
    """Yields the chunks in order, as far as they make sense. Another kind of file has none."""
    end = stream.seek(0, os.SEEK_END)
    stream.seek(0)
    head = stream.read(40)
    if re.match(rb"(?s)(RIFF|RF64|BW64).{4}WAVE", head):
        offset, name_bytes, size_bytes, alignment, counted = 12, 4, 4, 2, 0
    elif re.match(rb"(?s)riff.{20}wave", head):  # A size in Wave64 counts the chunk's header too.
        offset, name_bytes, size_bytes, alignment, counted = 40, 16, 8, 8, 24
    else:
        return
    while (start := offset + name_bytes + size_bytes) <= end:
        stream.seek(offset)
        name, stated = stream.read(name_bytes)[:4], stream.read(size_bytes)
        if not _is_name(name):
            return
        size = max(int.from_bytes(stated, "little") - counted, 0)
        if name == b"data" and size == _IN_DS64 and head[12:16] == b"ds64":
            size = int.from_bytes(head[28:36], "little")
        yield Chunk(name, start, size)
        offset = start + size + -size % alignment


def content(stream: BinaryIO, chunk: Chunk, most: int) -> bytes:
    stream.seek(chunk.start)
    return stream.read(min(chunk.size, most))


def samples_go_on(stream: BinaryIO, stated_end: int) -> bool:
    """Says whether what follows the samples' stated end is more samples, and not metadata.

    A recorder writes its header first and corrects it last, so a power cut leaves it stale.
    """
    left = stream.seek(0, os.SEEK_END) - stated_end
    if left < _LEAST_LOST:
        return False
    for padding in {0, stated_end % 2}:
        stream.seek(stated_end + padding)
        name, stated = stream.read(4), stream.read(4)
        size = min(int.from_bytes(stated, order) for order in ("little", "big"))  # type: ignore[arg-type]
        if name.startswith(b"ID3") or (_is_name(name) and size <= left + _CUT_METADATA):
            return False
    return True


def _is_name(name: bytes) -> bool:
    return bool(re.fullmatch(rb"[\w ]{4}", name))
