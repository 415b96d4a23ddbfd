"""Decodes the sound of any audio or video file to its real end, through PyAV.

A stated length never decides how much is read. It only shows afterwards that something is missing.
"""

import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, BinaryIO

import av
import numpy as np
import pandas as pd

from jaxaudio.data import riff, wav
from jaxaudio.data.wav import Samples
from jaxaudio.errors import UserError

# Not all that FFmpeg knows: a playlist would make it open other files, or the network.
# PyAV 18, the last for Python 3.11, refuses a tag that is not UTF-8. Later ones lack the option.
_LENIENT_TAGS: Any = {"metadata_errors": "replace"} if av.__version__.startswith("18.") else {}
_FORMATS = "aac,ac3,aiff,amr,ape,asf,au,avi,caf,flac,matroska,mov,mp3,mpeg,mpegts,ogg,w64,wav,wv"
_STATE_A_LENGTH = ("aiff", "au", "flac", "mov", "wv", "ape")
_MAY_BE_STALE = ("aiff", "caf", "wav")
_DAMAGED = "is damaged in places, which are silent or missing, so later times may be early"
_SHORT = "is cut off or damaged: it has less sound than its header says"
_JITTER = 2048  # Samples. Timestamps and lengths of lossy formats are no more exact.
_MOST_SILENCE_S = 3600  # In all of a file's gaps, since a damaged timestamp can say anything.
_MOST_TAG_BYTES = 4096  # An MP3 often ends in tags that look like a bad packet.
_AMR_PACKETS_A_SECOND = 50
_LOOSE_S = 0.25  # How far the length that a video's header states may be from its sound's.
_LARGEST_MP3_PACKET = 1441
_READ_BYTES = 2**18
_OGG_FIRST_PAGE, _OGG_LAST_PAGE = b"OggS\0\2", rb"OggS\0[\4-\7]"


class Decoder:
    """An open file, to be read once.

    Attributes:
        frames: How many have been decoded or skipped so far.
        problems: What is wrong with the file, in words that follow its name. It is complete once
            all blocks have been read.
    """

    def __init__(self, file: Path, stream: BinaryIO) -> None:
        self.file, self.stream, self.frames = file, stream, 0
        self.problems: list[str] = []
        self.container: Any
        self.track: Any
        self._open(0)
        codec = self.track.codec_context
        self.sample_rate, self.channels, self.layout = codec.rate, codec.channels, codec.layout
        self.encoding = codec.codec.canonical_name
        tags = self.container.metadata | self.track.metadata  # They may hold undecodable bytes.
        self.tags = {name: text.encode(errors="replace").decode() for name, text in tags.items()}
        self._first_offset: int | None = None
        self._origin: float | None = None  # The timestamp of frame 0, in frames.
        self._last: Any = None  # The latest packet that came from the file.
        self._silence = 0
        self._failed_bytes = 0  # Since the last packet that could be decoded.

    @property
    def bytes_read(self) -> int:
        return 0 if self._last is None else self._last.pos

    def close(self) -> None:
        self.container.close()

    def blocks(self, wanted: Callable[[], int]) -> Iterator[tuple[int, Samples]]:
        """Yields each block with its first frame's number. It may skip to the frame `wanted()`."""
        held = None  # One block is held back, since the last one's length may need mending.
        for block in self._gathered(wanted):
            if held:
                yield held
            held = block
        stated = self._stated_frames()
        if held:
            yield held[0], self._without_padding(held[1], stated)
        self._check_end(stated)

    def _open(self, offset: int) -> None:
        options = {"format_whitelist": _FORMATS, "skip_initial_bytes": str(offset)}
        # With the protocol named, no file's name can be taken for a web address.
        self.container = av.open(f"file:{self.file}", options=options, **_LENIENT_TAGS)
        self.kind = self.container.format.name.partition(",")[0]
        self.track = self.container.streams.best("audio")
        if not (self.track and self.track.codec_context and self.track.codec_context.channels):
            self.close()
            raise UserError("has no sound that can be decoded. Convert it to WAV, or remove it.")
        self.track.codec_context.thread_count = 1  # Files are spread over the cores already.
        if self.kind == "flac":
            self.track.codec_context.options = {"err_detect": "crccheck+explode"}
        if len(self.container.streams.audio) > 1:
            self._note("has several sound tracks, of which only the main one is heard")

    def _gathered(self, wanted: Callable[[], int]) -> Iterator[tuple[int, Samples]]:
        """Gathers the decoder's small frames into blocks, and fills gaps with silence."""
        queue, converter, form = av.AudioFifo(), None, None

        def drain() -> Iterator[tuple[int, Samples]]:
            if queue.samples:
                yield self.frames - queue.samples, self._samples(queue.read())

        for packet in self._packets():
            # Each FLAC packet stands alone. A lossy one's samples depend on all before it.
            if self.kind == "flac" and self.frames and self._lies_before(packet, wanted()):
                yield from drain()
                self.frames += packet.duration
                continue
            for frame in self._decode(packet):
                if gap := self._gap_before(frame):
                    yield from drain()
                    yield from self._silent(gap)
                if form != (form := (frame.format.name, frame.rate, frame.layout.nb_channels)):
                    yield from drain()  # Files that were joined may differ in all three.
                    queue, converter = av.AudioFifo(), self._converter(frame)
                frame.pts = None
                for part in converter.resample(frame) if converter else [frame]:
                    part.pts = None
                    queue.write(part)
                    self.frames += part.samples
                if queue.samples >= wav.BLOCK:
                    yield from drain()
        yield from drain()

    def _packets(self) -> Iterator[Any]:
        """Yields every packet that can be found, and one that is empty to flush the decoder."""
        while True:
            try:
                for packet in self.container.demux(self.track):
                    if not packet.size and packet.pts is None:
                        yield from self._beyond_stale_header()
                    elif packet.pos is not None:
                        self._last, self._first_offset = packet, self._first_offset or packet.pos
                    yield packet
                return
            except (av.FFmpegError, IndexError):  # PyAV raises the latter for an unforeseen track.
                if not self._open_next_link():
                    self._failed_bytes += self.file.stat().st_size - self.bytes_read
                    return

    def _open_next_link(self) -> bool:
        """Goes on to the next of several chained Ogg files, which FFmpeg cannot if they differ."""
        if self.kind != "ogg" or self._last is None:
            return False
        self.stream.seek(offset := self._last.pos)
        self._last = None
        if (found := self.stream.read(_READ_BYTES).find(_OGG_FIRST_PAGE)) < 0:
            return False
        self.close()
        try:
            self._open(offset + found)
        except (av.FFmpegError, UserError):
            self._open(0)
            return False
        self._origin = None
        return True

    def _beyond_stale_header(self) -> Iterator[Any]:
        if self.kind not in _MAY_BE_STALE or self._last is None:
            return
        end, size = self._last.pos + self._last.size, self._last.size
        if not riff.samples_go_on(self.stream, end):
            return
        if not self.encoding.startswith(("pcm", "adpcm")):
            self._note("has a rest that cannot be decoded")
            return
        self._note(wav.STALE)
        self.stream.seek(end)
        while content := self.stream.read(size * max(4096 // size, 1)):
            yield av.Packet(content)

    def _decode(self, packet: Any) -> list[Any]:
        try:
            return self.track.codec_context.decode(packet)
        except av.FFmpegError:
            if self.encoding.startswith("amr"):  # FFmpeg does not know its packets for silence.
                return [self._silent_frame(packet)]
            self._failed_bytes += packet.size
            return []

    def _silent_frame(self, packet: Any) -> Any:
        zeros = np.zeros((self.channels, self.sample_rate // _AMR_PACKETS_A_SECOND), np.float32)
        frame = av.AudioFrame.from_ndarray(zeros, "fltp", self.layout.name)
        frame.rate, frame.pts = self.sample_rate, packet.pts
        return frame

    def _lies_before(self, packet: Any, frame: int) -> bool:
        if not packet.duration or self.frames + packet.duration > frame or self._failed_bytes:
            return False
        return packet.pts == self.frames + (self._origin or 0)

    def _gap_before(self, frame: Any) -> int:
        """Returns how many samples are missing before a frame, by its timestamp."""
        follows_failure, self._failed_bytes = bool(self._failed_bytes), 0
        if follows_failure:
            self._note(_DAMAGED)
        if frame.pts is None:
            return 0
        unit = self.track.time_base
        place = frame.pts * self.sample_rate * unit.numerator / unit.denominator
        if self._origin is None and self._has_pictures() and not self.frames:
            # Times count from the first picture, as in a player, even if the sound begins later.
            lead = round(place - (self.container.start_time or 0) / av.time_base * self.sample_rate)
            lead = lead if _JITTER < lead < _MOST_SILENCE_S * self.sample_rate else 0
            self._origin = place - lead
            return lead
        if self._origin is None:
            self._origin = place - self.frames
            if self.kind in ("flac", "ogg") and place > _JITTER * (self.kind == "ogg"):
                self._note("lacks the beginning that its timestamps count from")
        gap = round(place - self._origin - self.frames)
        if abs(gap) <= (0 if follows_failure or self.kind == "flac" else _JITTER):
            return 0
        if gap > 0:
            self._note(_DAMAGED)
        if 0 < gap <= _MOST_SILENCE_S * self.sample_rate - self._silence:
            return gap
        self._origin = place - self.frames  # As where a second file was joined on.
        return 0

    def _silent(self, count: int) -> Iterator[tuple[int, Samples]]:
        self._silence += count
        for done in range(0, count, wav.BLOCK):
            block = np.zeros((min(wav.BLOCK, count - done), self.channels), np.float32)
            self.frames += len(block)
            yield self.frames - len(block), block

    def _converter(self, frame: Any) -> Any:
        if (frame.rate, frame.layout.nb_channels) == (self.sample_rate, self.channels):
            return None
        return av.AudioResampler("fltp", self.layout, self.sample_rate)

    def _samples(self, frame: Any) -> Samples:
        numbers = wav.to_float(frame.to_ndarray())
        return numbers.T if frame.format.is_planar else numbers.reshape(-1, self.channels)

    def _stated_frames(self) -> int | None:
        """Returns the length in the header, but not one that FFmpeg guessed from the size."""
        track, seconds = self.track, None
        if self.kind == "avi":
            seconds = track.frames * track.time_base
        elif self.kind == "matroska" and (clock := track.metadata.get("DURATION")):
            seconds = pd.to_timedelta(clock, errors="coerce") / pd.Timedelta(1, "s")
        elif self.kind in ("matroska", "asf") and not self._has_pictures():
            seconds = (self.container.duration or 0) / av.time_base
        elif self.kind in (*_STATE_A_LENGTH, "ogg", "mp3"):
            seconds = (track.duration or 0) * track.time_base
        stated = round(seconds * self.sample_rate) if seconds and seconds > 0 else 0
        return (min(stated, self._xing_frames()) if self.kind == "mp3" else stated) or None

    def _xing_frames(self) -> int:
        """Returns the length in an MP3's first frame, or 0. FFmpeg drops it if tags are large."""
        self.stream.seek(max((self._first_offset or 0) - _LARGEST_MP3_PACKET, 0))
        head = self.stream.read(_LARGEST_MP3_PACKET)
        found = re.search(
            rb"(?s)(?:(?:Xing|Info)\0\0\0[\1\3\5\7\11\13\15\17]|VBRI.{10})(.{4})", head
        )
        per_packet = 1152 if self.sample_rate >= 32_000 else 576
        return int.from_bytes(found[1]) * per_packet if found else 0

    def _without_padding(self, last: Samples, stated: int | None) -> Samples:
        """Vorbis and AAC end on a whole packet, of which the stated length says how much counts."""
        if self.encoding not in ("vorbis", "aac") or not stated:
            return last
        length = len(last) + stated - self.frames
        if abs(stated - self.frames) >= _JITTER or length < 1:
            return last
        self.frames = stated
        return np.pad(last[:length], ((0, max(length - len(last), 0)), (0, 0)))

    def _check_end(self, stated: int | None) -> None:
        excess = self.frames - stated if stated else 0
        is_lossless = self.encoding.startswith(("flac", "pcm", "alac", "wavpack"))
        slack = 0.0 if is_lossless and self.kind in _STATE_A_LENGTH else _JITTER
        if self.kind in ("asf", "avi") or self._has_pictures():
            slack = _LOOSE_S * self.sample_rate
        if excess < -slack or (self.kind == "ogg" and not self._has_last_page()):
            self._note(_SHORT)
        elif (
            self._failed_bytes > _MOST_TAG_BYTES * (self.kind == "mp3") and not self._ends_in_tag()
        ):
            self._note("has a rest that cannot be decoded")
        elif self._last is not None and self._last.is_corrupt:
            self._note(wav.CUT_OFF)
        elif excess > 0 and self.kind == "flac":
            self._note(wav.STALE)

    def _has_pictures(self) -> bool:
        cover = av.stream.Disposition.attached_pic
        return any(cover not in track.disposition for track in self.container.streams.video)

    def _ends_in_tag(self) -> bool:
        self.stream.seek(max(self.file.stat().st_size - 160, 0))
        return bool(re.search(rb"(?s)APETAGEX|TAG.{125}\Z", self.stream.read()))

    def _has_last_page(self) -> bool:
        """Says whether the last packet read was the last on the page that ends an Ogg file."""
        if self._last is None:
            return True
        self.stream.seek(self._last.pos)
        rest = self.stream.read(_READ_BYTES)
        page = re.search(_OGG_LAST_PAGE + rb"(?s:.{20}(.))", rest)
        if not page:
            return False
        segments = rest[page.end() :][: ord(page[1])]
        packets_ending = sum(size < 255 for size in segments)
        return page.start() == 0 or (
            packets_ending <= 1 and len(rest) >= page.end() + sum(segments)
        )

    def _note(self, problem: str) -> None:
        if problem not in self.problems:
            self.problems.append(problem)
