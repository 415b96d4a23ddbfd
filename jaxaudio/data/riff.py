"""The chunks of a WAV file, and of its forms for over 4 GiB: RF64 and Wave64."""

import os
import re
from collections.abc import Iterator
from typing import BinaryIO, Literal, NamedTuple

_LEAST_LOST = 1024  # Bytes. Fewer after the samples are some program's padding.
_CUT_METADATA = 2**16  # A last chunk may lack so many of its bytes and still be taken for one.
_TAGS = (b"ID3", b"APETAGEX")
_IN_DS64 = 2**32 - 1  # As the size of RF64's samples, this points to the chunk `ds64`.


class Chunk(NamedTuple):
    """A chunk's name, the offset and stated size of its content, and the order of its bytes."""

    name: bytes
    start: int
    size: int
    order: Literal["little", "big"]


def chunks(stream: BinaryIO) -> Iterator[Chunk]:
    """Yields the chunks in order, as far as they make sense. Another kind of file has none."""
    end = stream.seek(0, os.SEEK_END)
    offset = stream.seek(_after_id3(stream))
    head = stream.read(40)
    order: Literal["little", "big"] = "big" if head.startswith(b"RIFX") else "little"
    if re.match(rb"(?s)(RIFF|RIFX|RF64|BW64).{4}WAVE", head):
        offset, name_bytes, size_bytes, alignment, counted = offset + 12, 4, 4, 2, 0
    elif re.match(rb"(?s)riff.{20}wave", head):  # A size in Wave64 counts the chunk's header too.
        offset, name_bytes, size_bytes, alignment, counted = offset + 40, 16, 8, 8, 24
    else:
        return
    while (start := offset + name_bytes + size_bytes) <= end:
        stream.seek(offset)
        name, stated = stream.read(name_bytes)[:4], stream.read(size_bytes)
        if not _is_name(name):
            return
        size = max(int.from_bytes(stated, order) - counted, 0)
        if name == b"data" and size == _IN_DS64 and head[12:16] == b"ds64":
            size = int.from_bytes(head[28:36], order)
        yield Chunk(name, start, size, order)
        offset = stream.seek(min(start + size, end))
        if stream.read(1) in (b"\0", b" "):  # Some programs forget to pad.
            offset += -size % alignment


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
    stream.seek(stated_end)
    after = stream.read(16)
    for padding in range(min(len(after) - len(after.lstrip(b"\0")), 7) + 1):
        name, stated = after[padding : padding + 4], after[padding + 4 : padding + 8]
        size = min(int.from_bytes(stated, "little"), int.from_bytes(stated, "big"))
        if after.startswith(_TAGS, padding) or (_is_name(name) and size <= left + _CUT_METADATA):
            return False
    return True


def _after_id3(stream: BinaryIO) -> int:
    """Returns the size of the tag that a music player may have put in front of the file."""
    stream.seek(0)
    head = stream.read(10)
    size = sum(byte << 7 * place for place, byte in enumerate(reversed(head[6:])))
    return 10 + size if head.startswith(b"ID3") else 0


def _is_name(name: bytes) -> bool:
    return bool(re.fullmatch(rb"[\w ]{4}", name))
