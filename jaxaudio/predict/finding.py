"""A detector's rows. All kinds come from its events, which are remembered for each recording."""

import json
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from jaxaudio.data import measuring
from jaxaudio.detection import events, hearing
from jaxaudio.detection.detector import FOUND
from jaxaudio.predict.stream import LEAST_REST, Block
from jaxaudio.run.finder import Finder
from jaxaudio.storage import cache
from jaxaudio.storage.detections import BANDED_ROW

Heard = tuple[np.ndarray, dict[str, Any]]  # A recording's events, and what else hearing it showed.
_WINDOWS_AT_ONCE = 20_000


def remembered(model: Finder, content: str, channel: int, hear: Callable[[], Heard]) -> Heard:
    """Returns what `hear` gave when this run first heard a file with that `content`."""

    def make(path: Path) -> None:
        found, facts = hear()
        path.write_bytes(json.dumps(facts).encode() + b"\n" + found.tobytes())

    key = f"{model.digest} {content} {channel} {measuring.decoder_version()} {hearing.version()}"
    facts, _, found = cache.kept(f"events/{content[:2]}", key, make).read_bytes().partition(b"\n")
    return np.frombuffer(found, FOUND), json.loads(facts)


def listed(found: np.ndarray, thresholds: np.ndarray, gap: float) -> np.ndarray:
    """Returns the events that reach their thresholds as rows, joined if less than `gap` apart."""
    kept = np.sort(found[found["score"] >= thresholds[found["label"]]], order=["label", "start"])
    is_apart = (kept["start"][1:] - kept["stop"][:-1] >= gap) | (np.diff(kept["label"]) != 0)
    firsts = np.flatnonzero(np.append(True, is_apart | (gap == 0))[: len(kept)])
    rows = np.ones(len(firsts), BANDED_ROW)
    rows["label"] = kept["label"][firsts]
    for fields, join in [
        (("start", "low_hz"), np.minimum),
        (("stop", "high_hz", "score"), np.maximum),
    ]:
        for field in fields if len(kept) else ():
            rows[field] = join.reduceat(kept[field], firsts)
    return np.sort(rows, order=["start", "label"])


def windows(
    found: np.ndarray, classes: int, frames: int, length: int, hop: float
) -> Iterator[Block]:
    """Yields the scores of the windows that `stream.windows` would cut."""
    count = int(max(frames - length, 0) / hop) + 2
    for first in range(0, count, _WINDOWS_AT_ONCE):
        starts = np.round(np.arange(first, min(first + _WINDOWS_AT_ONCE, count)) * hop).astype(
            np.int64
        )
        is_whole = starts + length <= frames
        rest = frames - (starts - hop + length)  # Of the recording, after the window before.
        is_last = (starts == 0) | ((rest > LEAST_REST * length) & (starts < frames))
        starts = np.unique(np.minimum(starts[is_whole | is_last], max(frames - length, 0)))
        stops = np.minimum(starts + length, frames)
        if len(starts):
            yield Block(starts, stops, events.in_windows(found, starts, stops, classes))
