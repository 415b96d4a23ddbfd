"""What libsndfile does not read of a WAV file: samples beyond a stale header, and the clock."""

import contextlib
import datetime
import io
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO

_LEAST_LOST = 1024  # Bytes. Fewer after the samples are some program's padding.
_MOST_METADATA = 2**16
_DATE, _TIME = (
    r"(?P<Y>\d{4})\D?(?P<m>\d\d)\D?(?P<d>\d\d)",
    r"(?P<H>\d\d)\D?(?P<M>\d\d)\D?(?P<S>\d\d)",
)
_IN_NAME = rf"(?<!\d){_DATE}[_$T -]{_TIME}(?!\d)"
_IN_CHUNK = {
    b"guan": rf"Timestamp: *{_DATE}[T ]{_TIME}",
    b"LIST": rf"Recorded at {_TIME} (?P<d>\d\d)/(?P<m>\d\d)/(?P<Y>\d{{4}})",  # AudioMoth's.
    b"bext": rf"(?s)\A.{{320}}{_DATE}{_TIME}",
}


class Mended(io.FileIO):
    """A file that reads as if `patches` were written at their offsets."""

    def __init__(self, file: Path, patches: dict[int, bytes]) -> None:
        super().__init__(file)
        self.patches = patches

    def readinto(self, buffer: Any) -> int:
        start, count = self.tell(), super().readinto(buffer) or 0
        for offset, patch in self.patches.items():
            for i in range(max(offset, start), min(offset + len(patch), start + count)):
                buffer[i - start : i - start + 1] = patch[i - offset : i - offset + 1]
        return count


def mended(file: Path) -> Mended | None:
    """The file with its sizes put right, if its samples go on past where its header ends them.

    A recorder writes the header first and corrects it last, so a power cut leaves it stale.
    """
    with file.open("rb") as stream:
        end = file.stat().st_size
        data = next((chunk for chunk in _chunks(stream) if chunk[0] == b"data"), None)
        if data is None:
            return None
        _, start, said = data
        if end - start - said < (_LEAST_LOST if said else 2):
            return None
        for padding in {0, said % 2}:
            stream.seek(start + said + padding)
            after = stream.read(8)
            fits = int.from_bytes(after[4:], "little") <= end - stream.tell() + _MOST_METADATA
            if after.startswith(b"ID3") or (re.match(rb"[\w ]{4}", after) and fits):
                return None
    sizes = {4: end - 8, start - 4: end - start}
    return Mended(file, {at: min(n, 2**32 - 1).to_bytes(4, "little") for at, n in sizes.items()})


def began(file: Path) -> datetime.datetime | None:
    """When a recording began, by the recorder's own clock: from its name, or else its header."""
    if re.search(r"\d{6}T$", file.stem):  # AudioMoth left the quiet stretches out of this one.
        return None
    found = [re.search(_IN_NAME, file.stem)]
    with file.open("rb") as stream:
        for name, _, size in _chunks(stream):
            if name in _IN_CHUNK:
                text = stream.read(min(size, _MOST_METADATA)).decode("latin-1")
                found.append(re.search(_IN_CHUNK[name], text))
    for match in filter(None, found):
        with contextlib.suppress(ValueError):  # Just digits.
            time = datetime.datetime(*(int(match[field]) for field in "YmdHMS"))  # type: ignore[arg-type]
            if 1970 < time.year < 2200:  # An unset clock starts in 1970.
                return time
    return None


def prefix(file: Path) -> str:
    """What stands before the time in a name, which is how recorders sign their files."""
    time = re.search(_IN_NAME, file.stem)
    return file.stem[: time.start()].strip("_- ") if time else ""


def _chunks(stream: BinaryIO) -> Iterator[tuple[bytes, int, int]]:
    """Each chunk's name, and the offset and stated size of its content."""
    if not re.match(rb"(?s)RIFF.{4}WAVE", stream.read(12)):
        return
    while re.fullmatch(rb"(?s)[\w ]{4}.{4}", head := stream.read(8)):
        start, size = stream.tell(), int.from_bytes(head[4:], "little")
        yield head[:4], start, size
        stream.seek(start + size + size % 2)
