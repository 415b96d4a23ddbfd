"""Decodes one audio file, and says what is wrong with one that is damaged."""

import contextlib
import hashlib
import os
import re
from collections.abc import Generator, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import soundfile
from jaxtyping import Float

from jaxaudio.data import wav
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


_BLOCK = 2**18
_FULL_SCALE = 0.999


class Header(NamedTuple):
    """What a file says of itself.

    Attributes:
        problem: If the header's length is wrong, says so. `frames` counts the samples that exist.
    """

    sample_rate: int
    frames: int
    problem: str | None


class Survey(NamedTuple):
    """What reading a sound through shows.

    Attributes:
        sound: A digest of the samples without the silence at their ends; None if that is all.
        clipped: The share of samples at full scale.
    """

    sound: str | None
    clipped: float


def header(file: Path) -> Header:
    """Raises a `UserError` whose message continues a sentence that starts with the file's name."""
    with opened(file) as sound:
        sizes = [map(int, match) for match in _SIZE_MISMATCH.findall(sound.extra_info)]
        short = any(said > has + 1 and said not in _UNKNOWN_SIZE for said, has in sizes)
        short = short or bool(_ENDS_EARLY.search(sound.extra_info))
        if not sound.frames:
            raise UserError(
                _CUT_OFF if short else "holds no samples. Export it again, or remove it."
            )
        used = f"the {sound.frames / sound.samplerate:g} s that exist are used."
        problem = None
        if isinstance(sound.name, wav.Mended):
            problem = f"has more samples than its header says, as after a power cut; {used}"
        elif short and sound.format in ("WAV", "WAVEX", "RF64", "W64"):
            problem = f"is cut off: it ends before its header says; {used}"
        elif short or _mp3_is_cut_off(sound, file):
            raise UserError(_CUT_OFF)
        return Header(sound.samplerate, sound.frames, problem)


def digest(file: Path) -> str:
    """Of the file's bytes."""
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def read(file: Path, start: int = 0, stop: int | None = None) -> Float[np.ndarray, " samples"]:
    """Frames `start` to `stop` at the file's own rate, as the mean of its channels."""
    return np.concatenate([*blocks(file, start, stop)])


def blocks(
    file: Path, start: int = 0, stop: int | None = None
) -> Generator[Float[np.ndarray, " _"], None, None]:
    """What `read` returns, a few seconds at a time."""
    with opened(file) as sound:
        if start:
            sound.seek(start)
        done, left = 0, (sound.frames if stop is None else stop) - start
        while len(block := sound.read(max(min(_BLOCK, left - done), 0), "float32")):
            if not np.isfinite(block).all():
                raise UserError(
                    "has samples that are NaN or infinite. Export it again, or remove it."
                )
            done += len(block)
            yield block if block.ndim == 1 else block.mean(axis=1)
    if not done:
        raise UserError(_CUT_OFF)


def survey(parts: Iterable[Float[np.ndarray, " _"]]) -> Survey:
    """Of a sound that comes in parts. A padded copy has the same digest."""
    running, trimmed, clipped, count = hashlib.sha256(), None, 0, 0
    for part in parts:
        clipped += int(np.count_nonzero(np.abs(part) > _FULL_SCALE))
        count += len(part)
        if trimmed is None:
            part = np.trim_zeros(part, "f")
        end = len(np.trim_zeros(part, "b"))
        if end:
            running.update(part[:end].tobytes())
            trimmed = running.hexdigest()
        running.update(part[end:].tobytes())
    return Survey(trimmed, float(clipped / count))


@contextlib.contextmanager
def naming(file: Path) -> Iterator[None]:
    """Completes the sentence of an error about a file."""
    try:
        yield
    except UserError as error:
        raise UserError(f"{file} {error}") from error


@contextlib.contextmanager
def opened(file: Path) -> Iterator[soundfile.SoundFile]:
    if file.suffix.lower() in UNSUPPORTED:
        raise UserError("is in a format that cannot be decoded here. Convert it to WAV or FLAC.")
    try:
        if not file.stat().st_size:
            raise UserError("is empty. Copy it again, or remove it.")
        source = wav.mended(file) or contextlib.nullcontext(os.fsencode(file))
        with source as stream, soundfile.SoundFile(stream) as sound:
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
