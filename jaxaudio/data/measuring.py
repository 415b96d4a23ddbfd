"""Measures the recordings of a listing, and places its times in their samples."""

import functools
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import av
import pandas as pd

from jaxaudio import parallel
from jaxaudio.data import audio, channels, ffmpeg, inventory, paths, recorders, riff, wav
from jaxaudio.errors import UserError, raise_all
from jaxaudio.storage import cache, files

_END_TOLERANCE_S = 0.05  # Annotation tools round, and MP3 decoders disagree on the length.
_UNREADABLE = audio.Header(sample_rate=1, frames=0, channels=1, expansion=1, problem=None)


def measure(clips: pd.DataFrame) -> pd.DataFrame:
    """Adds each file's `audio.Header` and `file_digest`, and `start`, `stop` and `channel`."""
    measured, faults = try_to_measure(clips)
    raise_all([f"{clips.origin[i]} {fault}" for i, fault in faults.items()])
    return measured


def try_to_measure(clips: pd.DataFrame) -> tuple[pd.DataFrame, pd.Series]:
    """Returns the clips that can be measured, and by row, why the others cannot."""
    distinct = [*clips.file.unique()]
    found = pd.DataFrame(_headers(distinct), distinct).loc[clips.file].set_axis(clips.index)
    given = clips.reindex(columns=["start_s", "end_s", "as_played", "channel"])
    rate = found.sample_rate / found.expansion.where(given.as_played.eq(True), 1)
    seconds = found.frames / rate
    start_s, end_s = given.start_s.fillna(0), given.end_s.fillna(seconds)
    start, stop = (start_s * rate).round(), (end_s * rate).round()
    overruns = end_s > seconds + _END_TOLERANCE_S
    if "annotated" in clips:  # A label may be a point, and a selection may run into the next file.
        stop, overruns = stop.clip(lower=start + 1), False
    stop, faults = stop.clip(upper=found.frames), found.pop("fault").astype(object)
    repeated = faults.notna() & clips.file.duplicated()
    for i in clips.index[((start >= stop) | overruns) & faults.isna()]:
        faults[i] = (
            f"lasts {seconds[i]:g} s, so it has no part from {start_s[i]:g} to {end_s[i]:g} s. "
            "Correct the times, or remove the row."
        )
    channel = given.channel.fillna(channels.AUTOMATIC).where(found.channels > 1, channels.AUTOMATIC)
    for i in clips.index[(channel > found.channels) & faults.isna()]:
        faults[i] = channels.lacking(int(channel[i]), found.channels[i])
    measured = clips.assign(start=start, stop=stop, channel=channel, **found)[faults.isna()]
    whole_numbers = dict.fromkeys(["start", "stop", "channel"], int)
    return measured.astype(whole_numbers), faults[faults.notna() & ~repeated]


def unlabelled(*given: Path) -> tuple[pd.DataFrame, list[str]]:
    """Returns a measured listing of recordings, or of all in folders, and notes."""
    found, left_out = inventory.recordings([*given])
    names = [*map(paths.printable, found)]
    clips = measure(pd.DataFrame({"path": names, "file": found, "origin": names}))
    return clips, left_out.sentences() + remarks(clips)


def remarks(clips: pd.DataFrame) -> list[str]:
    """Says which of the measured files are damaged or time-expanded."""
    each = clips.drop_duplicates("file")
    said = [f"{clip.path} {clip.problem}" for clip in each.dropna(subset="problem").itertuples()]
    if len(slowed := each.path[each.expansion > 1]):
        names = inventory.some(slowed.tolist())
        said.append(
            f"Time-expanded recordings, heard at their true speed: {len(slowed)} ({names})."
        )
    return said


@functools.cache
def decoder_version() -> str:
    """Returns a text that changes whenever the decoded samples may."""
    modules = (audio, channels, ffmpeg, recorders, riff, wav)
    return " ".join([av.__version__, *(files.digest(Path(str(m.__file__))) for m in modules)])


def _headers(recordings: Sequence[Path]) -> list[dict[str, Any]]:
    """Returns the files' headers, and keeps them in the cache.

    Measuring a compressed file takes decoding it.
    """

    def measured(file: Path) -> audio.Header | UserError:
        return _attempt(audio.header, file)

    def make(path: Path) -> None:
        headers = parallel.each(measured, recordings)
        path.write_text(json.dumps([None if isinstance(h, UserError) else h for h in headers]))

    digests = [*parallel.each(functools.partial(_attempt, audio.digest), recordings)]
    known = json.loads(cache.kept("headers", ascii((digests, decoder_version())), make).read_text())
    rows = []
    for file, digest, fields in zip(recordings, digests, known, strict=True):
        header = audio.Header(*fields) if fields else measured(file)  # A fault may have passed.
        if fault := next((x for x in (header, digest) if isinstance(x, UserError)), None):
            rows.append(_UNREADABLE._asdict() | {"file_digest": None, "fault": str(fault)})
        else:
            rows.append(header._asdict() | {"file_digest": digest, "fault": None})  # type: ignore[union-attr]
    return rows


def _attempt(function: Any, file: Path) -> Any:
    try:
        return function(file)
    except UserError as error:
        return error
