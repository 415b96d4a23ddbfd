"""Reads a recording to its real end, whole or in stretches, and says what is wrong with it.

An error's message continues a sentence that starts with the file's name.
"""

import contextlib
import dataclasses
import hashlib
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import BinaryIO, NamedTuple

import av
import numpy as np
from jaxtyping import Float

from jaxaudio.data import channels, ffmpeg, recorders, wav
from jaxaudio.data.wav import Samples
from jaxaudio.errors import UserError
from jaxaudio.storage import files

Span = tuple[int, int]  # A first frame, and the one after the last.
END = 2**62  # As the end of a span, the end of any recording.

_RATES = range(1, 10_000_001)
_NEVER_EXPANDED_HZ = 100_000  # Some tools restore the true rate, and leave the factor as it was.
_LARGEST = 2.0**32  # Some programs store 32-bit integers as floats, without scaling them.
_FULL_SCALE = 0.999


class Header(NamedTuple):
    """What a file holds.

    Attributes:
        sample_rate: The true one, which is `expansion` times the rate that players use.
        frames: Those that exist, whatever the file says.
        problem: Says what is damaged, if anything is.
    """

    sample_rate: int
    frames: int
    channels: int
    expansion: int
    problem: str | None


@dataclasses.dataclass(frozen=True)
class Sound:
    """An open recording, to be read once."""

    decoder: wav.Decoder | ffmpeg.Decoder
    recorder: recorders.Recorder

    @property
    def sample_rate(self) -> int:
        return self.decoder.sample_rate * self.recorder.expansion

    def header(self) -> Header:
        """Unless the file is WAV, this is right only once it has been read to the end."""
        frames, problem = self.decoder.frames, None
        if not frames:
            cause = next(iter(self.decoder.problems), None)
            said = f"holds no samples, and {cause}" if cause else "holds no samples"
            raise UserError(f"{said}. Copy or export it again, or remove it.")
        if self.decoder.problems:
            used = f"the {frames / self.sample_rate:g} s that exist are used."
            problem = "; ".join([*self.decoder.problems, used])
        expansion = self.recorder.expansion
        return Header(self.sample_rate, frames, self.decoder.channels, expansion, problem)

    def blocks(self) -> Iterator[Samples]:
        """Yields all of the recording, a second or so at a time."""
        for _, block in self._checked(lambda: 0):
            yield block
        self.header()  # Raises if there was nothing.

    def parts(self, spans: Sequence[Span]) -> Iterator[tuple[int, Samples, bool]]:
        """Reads any spans in one pass, however they overlap.

        Yields:
            A span's place in `spans`, its next samples, and whether those are its last.
        """
        waiting = sorted(range(len(spans)), key=spans.__getitem__, reverse=True)
        begun: list[int] = []

        def wanted() -> int:
            return 0 if begun else spans[waiting[-1]][0]

        for first, block in self._checked(wanted):
            end = first + len(block)
            while waiting and spans[waiting[-1]][0] < end:
                begun.append(waiting.pop())
            for place in begun:
                start, stop = spans[place]
                yield place, block[max(start - first, 0) : stop - first], stop <= end
            begun[:] = [place for place in begun if spans[place][1] > end]
            if not (begun or waiting):
                return
        for place in begun + waiting:  # They reach past the end.
            yield place, np.zeros((0, self.decoder.channels), np.float32), True

    def stretches(self, spans: Sequence[Span]) -> Iterator[tuple[int, Samples]]:
        """Yields each span's place and samples, which are just those that a whole read gives."""
        held: dict[int, list[Samples]] = {}
        for place, part, is_last in self.parts(spans):
            held.setdefault(place, []).append(part)
            if is_last:
                yield place, np.concatenate(held.pop(place))

    def _checked(self, wanted: Callable[[], int]) -> Iterator[tuple[int, Samples]]:
        with _worded():
            for first, block in self.decoder.blocks(wanted):
                if not -_LARGEST <= block.min() <= block.max() <= _LARGEST:  # NaN fails this too.
                    raise UserError(
                        "has samples that are NaN, infinite or far beyond full scale. Export it "
                        "again, or remove it."
                    )
                yield first, block


@contextlib.contextmanager
def opened(file: Path) -> Iterator[Sound]:
    with contextlib.ExitStack() as stack:
        with _worded():
            sound = _open(file, stack)
        yield sound


def header(file: Path) -> Header:
    """Measures a file. Unless it is WAV, that takes decoding all of it."""
    with opened(file) as sound:
        if isinstance(sound.decoder, ffmpeg.Decoder):
            for _ in sound.blocks():
                pass
        return sound.header()


def digest(file: Path) -> str:
    """Returns a digest of the file's bytes."""
    with _worded():
        _check_file(file)
        return files.digest(file)


@contextlib.contextmanager
def bytes_of(file: Path) -> Iterator[BinaryIO]:
    with _worded():
        _check_file(file)
        with file.open("rb") as stream:
            yield stream


def read(
    file: Path, start: int = 0, stop: int = END, channel: int = channels.AUTOMATIC
) -> Float[np.ndarray, " samples"]:
    """Returns frames `start` to `stop` as one channel, at the file's own rate."""
    with opened(file) as sound:
        ((_, samples),) = sound.stretches([(start, stop)])
    return channels.mono(samples, channel)


class Survey:
    """What reading a sound through shows. It is the same however the sound is cut into parts.

    Attributes:
        sound: A digest of the samples without the silence at their ends, so that a padded copy
            has the same one. It is None if all is silence.
    """

    def __init__(self) -> None:
        self.sound: str | None = None
        self._running, self._clipped, self._count = hashlib.sha256(), 0, 0

    @property
    def clipped(self) -> float:
        """The share of samples at full scale."""
        return self._clipped / max(self._count, 1)

    def add(self, samples: Samples, channel: int = channels.AUTOMATIC) -> "Survey":
        part = samples[:, 0] if channel == channels.AUTOMATIC else channels.mono(samples, channel)
        for other in samples.T[1:] if channel == channels.AUTOMATIC else ():
            part = np.where(np.abs(other) > np.abs(part), other, part)  # So that nothing cancels.
        self._clipped += int(np.count_nonzero(np.abs(part) > _FULL_SCALE))
        self._count += len(part)
        if self.sound is None:
            part = np.trim_zeros(part, "f")
        end = len(np.trim_zeros(part, "b"))
        if end:
            self._running.update(part[:end].tobytes())
            self.sound = self._running.hexdigest()
        self._running.update(part[end:].tobytes())
        return self


@contextlib.contextmanager
def naming(file: Path | str) -> Iterator[None]:
    """Completes the sentence of an error about a file."""
    try:
        yield
    except UserError as error:
        raise UserError(f"{file} {error}") from error


def _check_file(file: Path) -> None:
    if not file.is_file():  # Opening a pipe would wait for ever.
        raise UserError("is missing, or is not a file. Restore or remove it.")
    if not file.stat().st_size:
        raise UserError("is empty. Copy it again, or remove it.")


def _open(file: Path, stack: contextlib.ExitStack) -> Sound:
    _check_file(file)
    stream = stack.enter_context(file.open("rb"))
    decoder = wav.open_decoder(stream) or stack.enter_context(
        contextlib.closing(ffmpeg.Decoder(file, stream))
    )
    if decoder.sample_rate not in _RATES:
        raise UserError(f"claims a rate of {decoder.sample_rate} Hz. Replace or remove it.")
    recorder = recorders.read(file, stream, getattr(decoder, "tags", {}))
    if decoder.sample_rate >= _NEVER_EXPANDED_HZ:
        recorder = recorder._replace(expansion=1)
    return Sound(decoder, recorder)


@contextlib.contextmanager
def _worded() -> Iterator[None]:
    try:
        yield
    except av.FFmpegError as error:
        raise UserError(
            f"is damaged or cut off, or is no audio that can be decoded ({error.strerror}). Copy "
            "it again, convert it to WAV, or remove it."
        ) from error
    except OSError as error:
        raise UserError(f"cannot be read ({error.strerror}). Restore or remove it.") from error
