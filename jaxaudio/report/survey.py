"""A survey's page: its counts, its activity by hour and by day, and a paragraph of methods."""

import importlib.metadata

import numpy as np
import pandas as pd
from matplotlib import dates as date_ticks
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy import stats

from jaxaudio.data import inventory
from jaxaudio.report import media, templates
from jaxaudio.survey import sun
from jaxaudio.survey.counts import Survey

_MOST_CLASSES = 24  # That get a figure and a table of sites.
_MOST_SITES = 60
_BLUE, _ORANGE, _GREY = "#0072b2", "#d55e00", "#e3e7ec"


def html(survey: Survey) -> str:
    sky = sun.hours(survey.recordings)
    shown = survey.by_class[survey.by_class.detections > 0].nlargest(_MOST_CLASSES, "detections")
    days = survey.history.drop_duplicates(["site", "date"])
    effort = survey.recordings.groupby("site").agg(
        recordings=("path", "size"), seconds=("seconds", "sum")
    )
    effort = effort.join(days.groupby("site").date.agg(["count", "min", "max"]))
    has_dates = days.date.notna().any()
    return templates.render(
        "survey",
        title=survey.name,
        survey=survey,
        notes=notes(survey) + _of_the_sky(survey, sky),
        methods=methods(survey),
        effort=effort,
        effort_plot=_effort(days.dropna(subset="date"), effort.index) if has_dates else None,
        activity={own: _activity(survey, own, sky) if has_dates else None for own in shown.label},
        by_site=dict([*survey.by_site.groupby("label")]),
        has_sun=bool(sky.sunrise.notna().any()),
    )


def notes(survey: Survey) -> list[str]:
    said, clocks = [*survey.notes], _clocks(survey)
    if len(clocks) > 1:
        said.append(
            f"The recorders' clocks differ: {inventory.some(clocks)}. Give --zone, so that all "
            "days and hours are by one clock."
        )
    return said


def methods(survey: Survey) -> str:
    """Returns a paragraph for a paper, with this survey's own numbers."""
    heard, classes, dates = survey.recordings, survey.by_class, survey.history.date.dropna()
    version, site_days = (
        importlib.metadata.version("jaxaudio"),
        survey.history.dropna(subset="date"),
    )
    said = [
        f"We analysed {_count(len(heard), 'recording')} ({heard.seconds.sum() / 3600:,.1f} h) "
        f"from {_count(heard.site.nunique(), 'site')}."
    ]
    if len(dates):
        days = len(site_days.drop_duplicates(["site", "date"]))
        said.append(
            f"They cover {_count(days, 'site-day')} from {dates.min():%Y-%m-%d} to "
            f"{dates.max():%Y-%m-%d}. Days began at {survey.layout.day_starts:02}:00 "
            f"({', '.join(_clocks(survey))})."
        )
    shown = classes[classes.lowest_score.notna()].nlargest(_MOST_CLASSES, "detections")
    least = [
        f"{row.threshold:g} for {row.label}"
        if pd.notna(row.threshold)
        else f"{np.floor(100 * row.lowest_score) / 100:g} for {row.label}"
        for row in shown.itertuples()
    ]
    said.append(f"Automatic detections were summarised with jaxaudio {version}.")
    if survey.are_windows:
        said.append(
            "Each is a window of fixed length, which may hold several calls or part of one."
        )
    if least:
        said.append(f"Those that were counted had scores of at least {', '.join(least)}.")
    if not classes.reviewed.sum():
        return " ".join([*said, "None was reviewed, so the counts include false detections."])
    said.append(
        f"Of all detections, {classes.reviewed.sum():,} were reviewed. Rejected ones were "
        "removed, and confirmed ones were counted whatever their score."
    )
    measured = shown[shown.sampled > 0].dropna(subset="precision")
    said += [
        f"For {row.label}, a random sample of {row.sampled:,} at or above that score, stratified "
        f"by score, gave a precision of {row.precision:.2f} (95% interval {row.precision_low:.2f} "
        f"to {row.precision_high:.2f}), and a corrected count of {row.corrected:,.0f} "
        f"({row.low:,.0f} to {row.high:,.0f})."
        for row in measured.itertuples()
    ]
    if survey.wanted_precision:
        said.append(
            f"Thresholds were chosen on it, for a precision of {survey.wanted_precision:g}."
        )
    if len(measured):
        said.append("Intervals are Clopper-Pearson intervals for the effective sample size.")
    return " ".join([*said, "Counts were not corrected for calls that the detector missed."])


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}" + ("" if number == 1 else "s")


def _clocks(survey: Survey) -> list[str]:
    zones = survey.recordings.zone[survey.recordings.time.notna()].drop_duplicates()
    return sorted({str(zone) if pd.notna(zone) else "the recorder's clock" for zone in zones})


def _of_the_sky(survey: Survey, sky: pd.DataFrame) -> list[str]:
    if len(sky) or survey.recordings.time.isna().all():
        return []
    if survey.recordings.latitude.notna().any():
        return ["The recorders do not say their time zone. For sunrise and sunset, give --zone."]
    return ["For sunrise and sunset, give --deployments with each site's latitude and longitude."]


def _effort(days: pd.DataFrame, names: pd.Index) -> str:
    """Draws each site's recorded days. Sites have the numbers of the page's table."""
    figure = Figure((9, 1.2 + 0.14 * min(len(names), _MOST_SITES)), layout="constrained")
    axes = figure.subplots()
    spots = axes.scatter(
        days.date,
        names.get_indexer(days.site) + 1,
        s=22,
        c=days.hours,
        marker="s",
        cmap="viridis_r",
        vmin=0,
        lw=0,
    )
    figure.colorbar(spots, label="Hours", aspect=10)
    axes.set(ylabel="Site", ylim=(len(names) + 0.7, 0.3))
    axes.yaxis.get_major_locator().set_params(integer=True, min_n_ticks=1)  # type: ignore[call-arg]
    _dated(axes, days.date)
    return media.picture(figure, "png")


def _activity(survey: Survey, label: str, sky: pd.DataFrame) -> str:
    figure = Figure((9, 2.8), layout="constrained")
    daily, seasonal = figure.subplots(1, 2, width_ratios=(2, 3))
    first = survey.layout.day_starts

    def on_axis(hour: pd.Series | np.ndarray) -> np.ndarray:
        return (np.asarray(hour) - first) % 24

    hourly = survey.hourly[survey.hourly.label == label]
    for hour in on_axis(np.setdiff1d(range(24), hourly.hour)):
        daily.axvspan(hour, hour + 1, color=_GREY, lw=0)
    daily.bar(on_axis(hourly.hour) + 0.5, hourly.detections / hourly.hours, 0.85, color=_BLUE)
    for name, style in [("sunrise", "-"), ("sunset", "--")]:
        if len(times := sky[name].dropna()):
            usual = stats.circmean(times, 24)
            daily.axvline(on_axis(usual).item(), color=_ORANGE, ls=style, label=name.capitalize())
    if daily.get_legend_handles_labels()[0]:
        daily.legend(frameon=False, ncols=2, loc="lower center", bbox_to_anchor=(0.5, 1))
    ticks = range(0, 25, 6)
    daily.set_xticks(ticks, [f"{(first + tick) % 24:02}:00" for tick in ticks])
    daily.set(xlim=(0, 24), ylabel="Detections an hour")
    daily.spines[["top", "right"]].set_visible(False)

    by_date = survey.history.query("label == @label").groupby("date")[["detections", "hours"]].sum()
    rates = by_date.detections / by_date.hours.where(by_date.hours > 0)
    seasonal.vlines(rates.index, 0, rates, _BLUE, lw=1)
    seasonal.plot(rates, "o", color=_BLUE, ms=3, clip_on=False)
    seasonal.set(ylim=(0, None))
    _dated(seasonal, rates.index)
    return media.picture(figure, "png")


def _dated(axes: Axes, dates: pd.Series | pd.Index) -> None:
    margin = max((dates.max() - dates.min()) / 40, pd.Timedelta(days=2))
    locator = date_ticks.AutoDateLocator(minticks=3, maxticks=7)
    axes.set_xlim(dates.min() - margin, dates.max() + margin)
    axes.xaxis.set(major_locator=locator, major_formatter=date_ticks.ConciseDateFormatter(locator))
    axes.spines[["top", "right"]].set_visible(False)
