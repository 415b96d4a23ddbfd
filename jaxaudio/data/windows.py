"""Cuts recordings with labelled intervals into windows, each labelled by its middle."""

import numpy as np
import pandas as pd

from jaxaudio.errors import UserError, raise_all

BACKGROUND = "background"
_MOST_WINDOWS = 2_000_000


def cut(intervals: pd.DataFrame, *, seconds: float, hop_s: float) -> tuple[pd.DataFrame, list[str]]:
    """A measured listing of the whole of every recording in one, and notes for the user.

    The middles do not depend on `seconds`, so windows of any length can be compared. A window may
    reach beyond its recording, where there is silence.
    """
    recordings = intervals.groupby("file_digest", sort=False)
    first = recordings.head(1)
    if (count := (first.frames / first.sample_rate).sum() / hop_s) > _MOST_WINDOWS:
        raise UserError(
            f"The recordings would make {count:,.0f} windows; the limit is {_MOST_WINDOWS:,}. "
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

    parts, missed = [], 0
    for _, rows in recordings:
        rate, frames = rows.sample_rate.iloc[0], rows.frames.iloc[0]
        middles = (np.arange(max(round(frames / rate / hop_s), 1)) + 0.5) * hop_s * rate
        labels = np.full(len(middles), BACKGROUND, object)
        spans = np.searchsorted(middles, rows[["start", "stop"]])
        for label, (begin, end) in zip(rows.label, spans, strict=True):
            if label.casefold() != BACKGROUND:
                inside = labels[begin:end]
                inside[:] = np.where((inside == BACKGROUND) | (inside == label), label, None)
        missed += (spans[:, 0] == spans[:, 1]).sum()
        length = max(round(seconds * rate), 1)
        starts = np.round(middles - length / 2).astype(int)
        windows = rows.iloc[np.zeros(len(middles), int)]
        parts.append(windows.assign(label=labels, start=starts, stop=starts + length))

    windows = pd.concat(parts, ignore_index=True)
    notes = [
        f"There is a window every {hop_s:g} s, with the label of its middle. Time in no interval "
        f"is {BACKGROUND}."
    ]
    if missed:
        notes.append(f"Intervals that no middle falls in: {missed}. Lower config.data.hop_seconds.")
    if mixed := windows.label.isna().sum():
        notes.append(f"Windows left out because their middle has several labels: {mixed}.")
    return windows.dropna(subset="label").reset_index(drop=True), notes
