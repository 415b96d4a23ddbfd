"""Decodes one audio file, and refuses one that is damaged."""

import contextlib
import hashlib
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import soundfile
from jaxtyping import Float

from jaxaudio.errors import UserError

SUFFIXES = frozenset(
    [
        ".wav",
        ".wave",
        ".bwf",
        ".w64",
        ".rf64",
        ".flac",
        ".mp3",
        ".mpga",
        ".ogg",
        ".oga",
        ".opus",
        ".aif",
        ".aiff",
        ".aifc",
        ".au",
        ".caf",
    ]
)
# Also audio, so skipping such a file as a stray one would lose a clip without a word.
UNSUPPORTED = frozenset([".m4a", ".aac", ".wma", ".wac", ".w4v", ".amr", ".3gp", ".wv", ".ape"])

# libsndfile opens a cut-off file as if it were whole, and says otherwise only in its log.
_SIZE_MISMATCH = re.compile(
    r"^\s*(?:data|SSND|riff|Data Size) +: (\d+) \(should be (\d+)\)", re.MULTILINE
)
_ENDS_EARLY = re.compile(r"does not match|lacks an end-of-stream|Junk after the last page")
_UNKNOWN_SIZE = range(0x7FFF0000, 2**32)  # What a program writing to a pipe puts in the header.
_CUT_OFF = "is cut off: it ends before its header says. Copy it again, or remove it."


class Header(NamedTuple):
    sample_rate: int
    frames: int
    digest: str  # Of the file's bytes.


def header(file: Path) -> Header:
    """Raises a `UserError` whose message continues a sentence that starts with the file's name."""
    with _open(file) as sound, file.open("rb") as stream:
        sizes = [map(int, match) for match in _SIZE_MISMATCH.findall(sound.extra_info)]
        short = any(said > has + 1 and said not in _UNKNOWN_SIZE for said, has in sizes)
        if short or _ENDS_EARLY.search(sound.extra_info) or _mp3_is_cut_off(sound, file):
            raise UserError(_CUT_OFF)
        if not sound.frames:
            raise UserError("holds no samples. Export it again, or remove it.")
        return Header(
            sound.samplerate, sound.frames, hashlib.file_digest(stream, "sha256").hexdigest()
        )


def read(file: Path, start: int = 0, stop: int | None = None) -> Float[np.ndarray, " samples"]:
    """Frames `start` to `stop` at the file's own rate, as the mean of its channels."""
    with _open(file) as sound:
        if start:
            sound.seek(start)
        samples = sound.read(-1 if stop is None else stop - start, "float32", always_2d=True)
    if not len(samples):
        raise UserError(_CUT_OFF)
    if not np.isfinite(samples).all():
        raise UserError("has samples that are NaN or infinite. Export it again, or remove it.")
    return samples.mean(axis=1)


@contextlib.contextmanager
def _open(file: Path) -> Iterator[soundfile.SoundFile]:
    if file.suffix.lower() in UNSUPPORTED:
        raise UserError("is in a format that cannot be decoded here. Convert it to WAV or FLAC.")
    try:
        if not file.stat().st_size:
            raise UserError("is empty. Copy it again, or remove it.")
        with soundfile.SoundFile(os.fsencode(file)) as sound:
            yield sound
    except soundfile.LibsndfileError as error:
        raise UserError(
            f"is not audio, or is damaged or cut off ({error.error_string.strip('. ')}). Replace "
            "it with a whole WAV, FLAC, MP3 or Ogg file, or remove it."
        ) from error
    except OSError as error:
        raise UserError(f"cannot be read ({error.strerror}). Restore or remove it.") from error


def _mp3_is_cut_off(sound: soundfile.SoundFile, file: Path) -> bool:
    """Only an MP3 with a Xing or Info frame states its size; any other may end anywhere."""
    if sound.format != "MP3":
        return False
    with file.open("rb") as stream:
        id3 = stream.read(10)
        tag_size = sum(byte << 7 * i for i, byte in enumerate(reversed(id3[6:])))
        start = stream.seek(10 + tag_size if id3.startswith(b"ID3") else 0)
        # The frame's name, flags that announce both counts, its count of frames, and of bytes.
        found = re.search(rb"(?s)(?:Xing|Info)\0\0\0[\3\7\13\17].{4}(.{4})", stream.read(64))
    # Some encoders count the tags too, so allow for them.
    return bool(found and int.from_bytes(found[1]) > 1.01 * (file.stat().st_size - start) + start)
