"""Cuts recordings with labelled intervals into windows, and long clips into pieces."""

from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Bool

from jaxaudio.data import labels
from jaxaudio.data.labels import BACKGROUND
from jaxaudio.errors import UserError, raise_all

MOST_WINDOWS = 2_000_000
_SLACK = 1.01  # A clip that is this much too long is not worth a second piece.


def cut(
    intervals: pd.DataFrame, *, seconds: float, hop_s: float, by_overlap: bool = False
) -> tuple[pd.DataFrame, list[str]]:
    """Returns a measured listing of the whole of every recording in one, and notes for the user.

    A window has the sounds that its middle lies in and, `by_overlap`, those whose middle lies in
    it. The middles do not depend on `seconds`, so windows of any length can be compared. A window
    may reach beyond its recording, where there is silence.

    Each marked channel has windows of its own. One without a label is not taken for background if
    it touches an unsure interval, or a call that is marked on another channel.
    """
    recordings = intervals.groupby("file_digest", sort=False)
    if (count := recorded_seconds(intervals) / hop_s) > MOST_WINDOWS:
        raise UserError(
            f"The recordings would make {count:,.0f} windows; the limit is {MOST_WINDOWS:,}. "
            "Raise config.data.hop_seconds."
        )
    raise_all(
        [
            f"{rows.origin.iloc[0]} has intervals with different values of {column}. All windows "
            "of a recording stay together, so give it one value."
            for _, rows in recordings
            for column in rows.filter(["group", "fold", "split"])
            if rows[column].nunique() > 1
        ]
    )

    parts, missed, doubtful = [], 0, 0
    for _, rows in recordings:
        sure = rows[~rows.unsure]
        for channel in (sure if len(sure) else rows).channel.unique():
            own = sure[sure.channel == channel]
            windows, unplaced = _of_one_channel(rows, own, seconds, hop_s, by_overlap)
            others = rows.drop(own.index)
            doubts = others[others.unsure | (others.label != BACKGROUND)]
            in_doubt = (windows.label == BACKGROUND) & overlap(windows, doubts)
            parts.append(windows[~in_doubt].assign(channel=channel, unsure=False))
            missed, doubtful = missed + unplaced, doubtful + in_doubt.sum()

    rule = (
        "the sounds that fill half of it or lie half in it" if by_overlap else "its middle's label"
    )
    notes = [f"There is a window every {hop_s:.3g} s, with {rule}. The rest is {BACKGROUND}."]
    if missed:
        notes.append(f"Intervals that no window is given: {missed}. Lower config.data.hop_seconds.")
    if doubtful:
        notes.append(f"Windows left out as unsure, or as marked on another channel: {doubtful}.")
    return pd.concat(parts, ignore_index=True), notes


def _of_one_channel(
    recording: pd.DataFrame, marks: pd.DataFrame, seconds: float, hop_s: float, by_overlap: bool
) -> tuple[pd.DataFrame, int]:
    """Returns a recording's windows, labelled by `marks`, and how many of those none is given."""
    rate, frames = recording.sample_rate.iloc[0], recording.frames.iloc[0]
    middles = (np.arange(max(round(frames / rate / hop_s), 1)) + 0.5) * hop_s * rate
    length = max(round(seconds * rate), 1)
    zones = _zones(marks, length) if by_overlap else marks[["start", "stop"]]
    spans = np.searchsorted(middles, zones)
    sounds: list[set[str]] = [set() for _ in middles]
    for own, (begin, end) in zip(marks.sounds, spans, strict=True):
        for window in sounds[begin:end]:
            window.update(sound for sound in own if sound.casefold() != BACKGROUND)
    starts = np.round(middles - length / 2).astype(int)
    windows = recording.iloc[np.zeros(len(middles), int)].reset_index(drop=True)
    windows = labels.assign(windows, sounds).assign(start=starts, stop=starts + length)
    return windows, int((spans[:, 0] == spans[:, 1]).sum())


def overlap(spans: Any, intervals: pd.DataFrame) -> Bool[np.ndarray, " spans"]:
    """Says of each span, a `start` and a `stop`, whether it shares a sample with any interval."""
    begun = np.searchsorted(np.sort(intervals["start"]), spans["stop"], "left")
    ended = np.searchsorted(np.sort(intervals["stop"]), spans["start"], "right")
    return np.asarray(begun > ended)


def _zones(rows: pd.DataFrame, length: int) -> pd.DataFrame:
    """Returns where the middle of a window must lie for it to have each interval's label."""
    growth = (length - (rows.stop - rows.start)).clip(lower=0) / 2
    zones = pd.DataFrame({"start": rows.start - growth, "stop": rows.stop + growth})
    # Repeats with hardly a pause stay half a window apart, or they would be found as one event.
    long = rows[growth <= length / 8].sort_values("start")
    by_label = long.groupby("label")
    before, after = by_label.stop.shift(), by_label.start.shift(-1)
    earliest = ((before + long.start) / 2 + length / 4).where(before < long.start)
    latest = ((long.stop + after) / 2 - length / 4).where(long.stop < after)
    zones["start"] = np.fmax(zones.start, earliest.reindex(rows.index))
    zones["stop"] = np.fmin(zones.stop, latest.reindex(rows.index))
    return zones


def recorded_seconds(intervals: pd.DataFrame) -> float:
    recordings = intervals.drop_duplicates("file_digest")
    return float((recordings.frames / recordings.sample_rate).sum())


def is_long(clips: pd.DataFrame, seconds: float) -> pd.Series:
    return clips.stop - clips.start > _SLACK * seconds * clips.sample_rate


def pieces(clips: pd.DataFrame, seconds: float) -> pd.DataFrame:
    """Returns the fewest evenly spaced pieces that cover each clip, with its row as `owner`.

    Every clip's first piece comes first, so a clip that is not long keeps its place.
    """
    clips = clips.reset_index(drop=True)
    span, length = clips.stop - clips.start, (seconds * clips.sample_rate).round().astype(int)
    long = is_long(clips, seconds)
    counts = np.ceil(span / length).where(long, 1).astype(int)
    if counts.sum() > MOST_WINDOWS:
        raise UserError(
            f"The clips would make {counts.sum():,} pieces; the limit is {MOST_WINDOWS:,}. Raise "
            "config.data.clip_seconds."
        )
    rows = clips.assign(length=length.where(long, span), gaps=(counts - 1).clip(lower=1))
    rows = rows.loc[clips.index.repeat(counts)].reset_index(names="owner")
    number = rows.groupby("owner").cumcount()
    start = rows.start + (rows.stop - rows.start - rows.length) * number // rows.gaps
    rows = rows.assign(start=start, stop=start + rows.length).drop(columns=["length", "gaps"])
    return pd.concat([rows[number == 0], rows[number > 0]], ignore_index=True)
