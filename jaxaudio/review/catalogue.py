"""A table's detections, each with its recording, its site and its time."""

import datetime
from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Int

from jaxaudio.data import audio, channels
from jaxaudio.errors import UserError
from jaxaudio.review.clips import Span
from jaxaudio.storage import files
from jaxaudio.survey import sites
from jaxaudio.survey.recordings import Recordings
from jaxaudio.survey.table import Table

BOUNDS = ("start_s", "end_s", "low_hz", "high_hz")


class Catalogue:
    """A detection is known by its row in the table.

    Attributes:
        about: What the table's record says of how it was made, if it has one.
        placed: The recordings, as `sites.place` gives them.
    """

    def __init__(self, found: Table, recordings: Recordings, layout: sites.Layout) -> None:
        if found.rows.empty:
            raise UserError(f"{found.source} has no detections. Try a lower --threshold.")
        self.rows, self._recordings, self._layout = found.rows, recordings, layout
        self.about = recordings.record.about if recordings.record else {}
        self.placed, self.notes = sites.place(recordings.facts, layout)
        self._recording_of = found.rows.recording.to_numpy()
        if not any(map(recordings.file, found.rows.recording.unique().tolist())):
            raise UserError(
                f"None of the recordings in {found.source} was found, such as "
                f"{self.placed.path.iloc[0]}. Give --audio and their folder."
            )

    def row(self, row: int) -> pd.Series:
        if row not in self.rows.index:
            raise UserError(f"The table has no row {row}. Load the page again.")
        return self.rows.loc[row]

    def place(self, row: int) -> pd.Series:
        return self.placed.loc[self.row(row).recording]

    def has_audio(self, row: int) -> bool:
        return bool(self._recordings.file(int(self._recording_of[row])))

    def span(self, row: int) -> Span:
        own = self.row(row)
        if not (file := self._recordings.file(int(own.recording))):
            raise UserError(f"{self.place(row).path} was not found. Give --audio.")
        return Span(
            file,
            **{name: float(own[name]) for name in BOUNDS},
            channel=self.about.get("channel") or channels.AUTOMATIC,
            as_played=bool(self._recordings.named.as_played[own.recording]),
        )

    def checksum(self, row: int) -> str:
        """Returns that of a row's recording, unless another has taken its place meanwhile."""
        file, known = self.span(row).file, self.place(row).glance
        with audio.naming(file), audio.bytes_of(file) as stream:
            glance = files.glance(stream)
        if pd.notna(known) and known not in ("", glance):
            raise UserError(f"{file} has changed. Put its card back, or start review again.")
        return glance

    def clock(self, row: int, seconds: float, began: datetime.datetime | None) -> str | None:
        """Returns the time so far into a row's recording. `began` is by the file's own header."""
        place = self.place(row)
        first, zone = (
            place[["time", "zone"]] if pd.notna(place.time) else (began, began and began.tzinfo)
        )
        if first is None:
            return None
        time = first + datetime.timedelta(seconds=seconds)
        return f"{time:%Y-%m-%d %H:%M:%S} {zone if pd.notna(zone) else ''}".strip()

    def describe(self, row: int) -> dict[str, Any]:
        own, place = self.row(row), self.place(row)
        site = place.site if pd.notna(place.site) else None
        return {
            "row": row,
            "label": own.label,
            "score": float(own.score),
            "path": place.path,
            "site": site,
        }

    def days(self, rows: pd.DataFrame) -> Int[np.ndarray, " rows"]:
        """Numbers each site's days in order. A recording with no time is a day of its own."""
        times = self.placed.time.to_numpy()[rows.recording] + pd.to_timedelta(rows.start_s, "s")
        keys = {
            "site": pd.factorize(self.placed.site, sort=True)[0][rows.recording],
            "date": self._layout.dates(times),
            "recording": rows.recording.where(times.isna(), -1),
        }
        return pd.DataFrame(keys).groupby([*keys], dropna=False).ngroup().to_numpy()
