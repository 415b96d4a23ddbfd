"""Hears one file of a batch, and stores its rows. Any thread may do that, on any machine."""

import dataclasses
import functools
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from jaxaudio.data import audio
from jaxaudio.data.wav import Samples
from jaxaudio.predict import detect, finding, identity
from jaxaudio.run.decisions import Decision
from jaxaudio.run.finder import Finder
from jaxaudio.run.model import Model
from jaxaudio.storage.detections import Record

Fields = dict[str, Any]  # Some of those of a `Recording`.


@dataclasses.dataclass(frozen=True, eq=False)
class Listening:
    """What makes a recording's rows, and the record that is to hold them."""

    model: Model
    options: detect.Options
    record: Record

    @functools.cached_property
    def decision(self) -> Decision:
        return self.options.decision(self.model)

    def hear(self, file: Path, content: str, advance: Callable[[int], None]) -> Fields:
        """Stores a file's rows, and returns what hearing it shows.

        It calls `advance` now and then, with the number of bytes read so far.
        """
        model, options, checksum = self.model, self.options, identity.Checksum()

        def blocks(sound: audio.Sound) -> Iterator[Samples]:
            for block in sound.blocks():
                checksum.add(block)
                advance(sound.decoder.bytes_read)
                yield block

        def facts(sound: audio.Sound) -> Fields:
            header = sound.header()
            return {"header": header, "sounding": checksum.sounding, "samples": checksum.value}

        def find(sound: audio.Sound, finder: Finder) -> finding.Heard:
            return finder.events(sound, blocks(sound), channel), facts(sound)

        channel = model.channel(options.channel)
        with audio.opened(file) as sound:
            if isinstance(model, Finder):
                first_time = functools.partial(find, sound, model)
                found, known = finding.remembered(model, content, channel, first_time)
                rate, frames = sound.sample_rate, audio.Header(*known["header"]).frames
                parts = detect.of_events(model, found, rate, frames, options, self.decision)
                rows = self.record.store(parts)
            else:
                rows = self.record.store(detect.rows(model, sound, options, blocks(sound)))
                known = facts(sound)
            header = audio.Header(*known.pop("header"))
            said = remarks(model, sound, header)
            return about(sound) | known | {"frames": header.frames, "rows": rows, "remarks": said}


def remarks(model: Model | None, sound: audio.Sound, header: audio.Header) -> list[str]:
    """Returns what the user should know of a recording that has been read to its end."""
    said = [*filter(None, [header.problem, sound.recorder.doubt])]
    if model is None:
        return said
    lowest = min(model.run.data.sample_rate.min(), model.sample_rate)
    if header.sample_rate < lowest:
        said.append(
            f"was recorded at {header.sample_rate} Hz, so it lacks high frequencies that all "
            f"training clips had ({lowest} Hz). Its scores may mislead."
        )
    if header.expansion > 1 and model.run.manifest["format_version"] == 1:
        said.append(
            f"is time-expanded, so it is heard at its true {header.sample_rate} Hz. If this run "
            "was trained on such files, it heard them slowed down: train it again."
        )
    return said


def about(sound: audio.Sound) -> dict[str, Any]:
    """Returns the fields of a `Recording` that a file's name and header give."""
    began, serial, position, expansion, _ = sound.recorder
    latitude, longitude = position or (None, None)
    return {
        "sample_rate": sound.sample_rate,
        "expansion": expansion,
        "began": began and began.isoformat(),
        "serial": serial,
        "latitude": latitude,
        "longitude": longitude,
    }
