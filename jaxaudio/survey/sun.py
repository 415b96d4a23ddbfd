"""Sunrise and sunset at a survey's sites, by the survey's own clock."""

import contextlib
import datetime
import math
from collections.abc import Callable
from typing import Any

import astral
import astral.sun
import pandas as pd


def hours(recordings: pd.DataFrame) -> pd.DataFrame:
    """Returns the `sunrise` and `sunset` of each `site` and `date` that has a position and a zone.

    They are hours of the clock, or NaN where the sun does not cross the horizon.
    """
    by_site = recordings.groupby("site")[["latitude", "longitude"]].transform("median")
    known = recordings.assign(date=recordings.time.dt.floor("D"), **by_site)
    known = known.dropna(subset=["date", "zone", "latitude", "longitude"])
    days = known.drop_duplicates(["site", "date"])
    return days[["site", "date"]].assign(
        sunrise=[_hour(astral.sun.sunrise, day) for day in days.itertuples()],
        sunset=[_hour(astral.sun.sunset, day) for day in days.itertuples()],
    )


def _hour(crossing: Callable[..., datetime.datetime], day: Any) -> float:
    with contextlib.suppress(ValueError):
        time = crossing(astral.Observer(day.latitude, day.longitude), day.date.date(), day.zone)
        return time.hour + time.minute / 60 + time.second / 3600
    return math.nan
