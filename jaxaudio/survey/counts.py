"""Effort and detections by site, day, hour and class, once thresholds and verdicts have applied."""

import dataclasses
import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from jaxaudio.data import inventory
from jaxaudio.data.labels import BACKGROUND, UNSURE
from jaxaudio.errors import UserError
from jaxaudio.storage import detections
from jaxaudio.survey import precision, sites, table
from jaxaudio.survey.ledger import Ledger
from jaxaudio.survey.recordings import Recordings

Thresholds = Mapping[str | None, float]  # By class. None stands for all the others.
_HOUR = pd.Timedelta(hours=1)
_MOST_HISTORY = 5_000_000  # Rows.
_OF_PRECISION = ["precision", "precision_low", "precision_high"]
_LEVELS = {"by_class": [], "by_site": ["site"], "by_day": ["site", "date"]}


@dataclasses.dataclass(frozen=True)
class Survey:
    """A survey's tables (docs/reference/survey.md).

    Attributes:
        history: A row for each class and each day on which a site was recorded.
        by_class: Counts, and how many of them are right. `by_site` and `by_day` are alike, but
            have no row where nothing was detected.
        hourly: Each class's `detections` by the `hour` of the clock, and the `hours` recorded then.
        doubtful: The `site`, `date` and `label` of each day whose best detection awaits a verdict.
        wanted_precision: That the thresholds were chosen for, if they were.
        are_windows: Whether the rows are known to be windows, and not events.
    """

    name: str
    history: pd.DataFrame
    by_class: pd.DataFrame
    by_site: pd.DataFrame
    by_day: pd.DataFrame
    by_score: pd.DataFrame
    hourly: pd.DataFrame
    doubtful: pd.DataFrame
    recordings: pd.DataFrame
    layout: sites.Layout
    wanted_precision: float | None
    are_windows: bool
    notes: list[str]


def survey(
    source: Path,
    folders: Sequence[Path],
    layout: sites.Layout,
    thresholds: Thresholds,
    wanted_precision: float | None,
) -> Survey:
    found = table.read(source)
    recordings = Recordings(found, detections.beside(source), folders)
    ledger = Ledger(found, recordings)
    about: dict[str, Any] = recordings.record.about if recordings.record else {}
    verdicts, rows = ledger.as_table(), found.rows
    named = {*rows.label.cat.categories, *about.get("classes", []), *verdicts.truth}
    classes = sorted(named - {BACKGROUND, UNSURE})
    _check(classes, thresholds, wanted_precision)
    heard, notes = _heard(recordings, layout)

    rows = rows.assign(stratum=precision.strata(rows.score.to_numpy()))
    rows["lot"] = precision.lots(rows, recordings.facts.path)
    by_score, cuts, rows["state"] = _measure(rows, verdicts, thresholds, wanted_precision)
    if "search" in about:
        is_given = wanted_precision is not None or None in thresholds
        given = {name: cut for name, cut in cuts.items() if is_given or name in thresholds}
        _check_search(source, rows, given, float(about.get("most_rows", math.inf)))
    events = _events(rows, verdicts, cuts, heard, layout, classes)
    effort = _effort(heard, layout)
    levels = {name: _corrected(events, keys) for name, keys in _LEVELS.items()}
    by_class = levels.pop("by_class").set_index("label").reindex(classes)
    unseen = by_class.detections.isna()
    by_class.loc[unseen] = 0
    by_class = by_class.astype(dict.fromkeys(["detections", "confirmed", "sampled"], int)).assign(
        **by_class.reindex(columns=_OF_PRECISION).mask(unseen, axis=0),
        threshold=pd.Series(cuts, dtype=float).where(lambda own: own > 0),
        lowest_score=events[events.is_listed].groupby("label", observed=True).score.min(),
        reviewed=rows.label[verdicts.index].value_counts().reindex(classes, fill_value=0),
    )
    if left_out := (events.state == precision.LEFT_OUT).sum():
        notes.append(
            f"The random sample lacks {left_out} detections that were added later or could not be "
            "played, so it stands only for the others. Review again to fill it in."
        )
    return Survey(
        name=source.resolve().name,
        history=_history(effort, events, classes),
        by_class=by_class.rename_axis("label").reset_index(),
        by_score=by_score,
        hourly=_hourly(effort, events, classes),
        doubtful=_doubtful(events),
        recordings=heard,
        layout=layout,
        wanted_precision=wanted_precision,
        are_windows=about.get("rows") in ("windows", "detections"),
        notes=notes + ledger.notes,
        **levels,
    )


def _check(classes: list[str], thresholds: Thresholds, wanted: float | None) -> None:
    for name, value in thresholds.items():
        if name is not None and name not in classes:
            raise UserError(f"--threshold names {name!r}. The classes: {inventory.some(classes)}.")
        if not 0 <= value <= 1:
            raise UserError(f"--threshold is {value}. Set it between 0 and 1.")
    if wanted is not None and not 0 < wanted <= 1:
        raise UserError(f"--precision is {wanted}. Set it above 0, and at most to 1.")
    if wanted is not None and None in thresholds:
        raise UserError("--threshold and --precision each set all thresholds. Give only one.")


def _check_search(source: Path, rows: pd.DataFrame, cuts: Mapping[str, float], most: float) -> None:
    """A search lists even faint likenesses, but only so many of each class."""
    for name, scores in rows.groupby("label", observed=True).score:
        if name not in cuts:
            raise UserError(
                f"{source} is a search, which lists the faintest likeness too, and {name} has no "
                "threshold. Give --threshold, or review a sample and give --precision."
            )
        if len(scores) >= most and cuts[name] < scores.min():
            raise UserError(
                f"{source} has only the best {most:.0f} events of {name}, down to "
                f"{scores.min():g}. Give a higher --threshold, or train a detector and use predict."
            )


def _heard(recordings: Recordings, layout: sites.Layout) -> tuple[pd.DataFrame, list[str]]:
    """Returns the recordings that count, each with its site and time, and notes."""
    facts, notes = recordings.measured()
    placed, more = sites.place(facts, layout)
    placed = placed[placed.site.notna()]
    is_copy = placed.duplicated(["content", "site", "time"]) & placed.content.notna()
    is_copy |= placed.duplicated("location") & placed.location.notna() & placed.content.isna()
    kinds = {
        "Left out, as copies of other recordings": placed.path[is_copy],
        "These say nothing of their time, so count for their site on no date": placed.path[
            placed.time.isna() & ~is_copy
        ],
    }
    more += [
        f"{kind}: {len(own)} ({inventory.some(own.tolist())})."
        for kind, own in kinds.items()
        if len(own)
    ]
    return placed[~is_copy], notes + more


def _measure(
    rows: pd.DataFrame, verdicts: pd.DataFrame, thresholds: Thresholds, wanted: float | None
) -> tuple[pd.DataFrame, dict[str, float], np.ndarray]:
    """Returns the precision by score, each class's threshold, and what is known of each row."""
    tables, cuts, state = {}, {}, np.zeros(len(rows), int)
    for name, own in rows.groupby("label", observed=True):
        state[own.index] = precision.states(own, verdicts)
        within, upwards = precision.by_score(
            precision.tally(own.stratum.to_numpy(), state[own.index])
        )
        tables[name] = within.join(upwards.add_prefix("upwards_"))
        cut = thresholds.get(name, thresholds.get(None, 0.0))
        if wanted is not None and name not in thresholds:
            cut = precision.threshold(upwards, wanted)  # type: ignore[assignment]
        if cut is None:
            raise UserError(
                f"The {within.sampled.sum()} sampled verdicts on {name} show no score from which "
                f"its precision is {wanted:g}. Review more in the queue Measure, ask for less, or "
                f"give --threshold='{name}=SCORE'."
            )
        cuts[name] = cut
    by_score = pd.concat(tables, names=["label", "score"]).reset_index() if tables else None
    return pd.DataFrame(by_score, columns=None if tables else ["label", "score"]), cuts, state


def _events(
    rows: pd.DataFrame,
    verdicts: pd.DataFrame,
    cuts: Mapping[str, float],
    heard: pd.DataFrame,
    layout: sites.Layout,
    classes: list[str],
) -> pd.DataFrame:
    """Returns the rows that are `listed`, since they reach their threshold, and those confirmed.

    A confirmed row counts whatever its score, and for the class that it was confirmed as.
    """
    rows = rows[rows.recording.isin(heard.index)]
    rows = rows.assign(label=rows.label.cat.set_categories(classes))
    least = np.array([cuts.get(name, 0.0) for name in classes])[rows.label.cat.codes]
    listed = rows[rows.score >= least].assign(is_listed=True)
    listed["is_confirmed"] = listed.state.isin([precision.RIGHT, precision.KNOWN_RIGHT])
    listed["is_counted"] = ~listed.state.isin([precision.WRONG, precision.KNOWN_WRONG])

    true = verdicts.truth[verdicts.truth.isin(classes) & verdicts.index.isin(rows.index)]
    true = true.drop(listed.index[listed.is_confirmed])
    more = rows.loc[true.index].assign(label=pd.Categorical(true, classes), state=precision.UNKNOWN)
    # One call may be detected as two classes. If the wrong one is relabelled, it is still one call.
    twins = _twins(more, listed[listed.is_counted])
    listed.loc[twins, "is_confirmed"] = True
    more = more.drop(twins.index)
    more = more.assign(is_listed=False, is_confirmed=True, is_counted=True)
    events = pd.concat([listed, more], ignore_index=True)
    places = heard.index.get_indexer(events.recording)
    times = heard.time.to_numpy()[places] + pd.to_timedelta(events.start_s, "s")
    sites_of = pd.Categorical(heard.site).take(places)
    return events.assign(site=sites_of, date=layout.dates(times), hour=times.dt.hour)


def _twins(more: pd.DataFrame, listed: pd.DataFrame) -> pd.Series:
    """Returns, by each row that has one, a listed row of its class that holds its middle."""
    keys = ["recording", "label"]
    near = listed[listed.recording.isin(more.recording)][[*keys, "start_s", "end_s"]]
    middles = more[keys].assign(middle_s=(more.start_s + more.end_s) / 2)
    pairs = middles.reset_index(names="row").merge(near.reset_index(names="twin"), on=keys)
    pairs = pairs[pairs.middle_s.between(pairs.start_s, pairs.end_s, "neither")]
    return pairs.groupby("row").twin.first()


def _effort(heard: pd.DataFrame, layout: sites.Layout) -> pd.DataFrame:
    """Returns the `hours` that each site was recorded in each `hour` of each `date`."""
    dated, undated = heard[heard.time.notna()], heard[heard.time.isna()]
    firsts, ends = dated.time.dt.floor("h"), dated.time + pd.to_timedelta(dated.seconds, "s")
    counts = np.ceil((ends - firsts) / _HOUR).astype(int)
    parts = dated[["site", "time"]].assign(start=firsts, end=ends).loc[dated.index.repeat(counts)]
    starts = parts.start + parts.groupby(level=0).cumcount().to_numpy() * _HOUR
    within = np.minimum(parts.end, starts + _HOUR) - np.maximum(parts.time, starts)
    cells = {"date": layout.dates(starts), "hour": starts.dt.hour, "hours": within / _HOUR}
    rest = undated[["site"]].assign(date=undated.time, hours=undated.seconds / 3600)
    return pd.concat([parts[["site"]].assign(**cells), rest], ignore_index=True)


def _sums(events: pd.DataFrame, keys: list[str]) -> pd.DataFrame:
    sums = events.groupby(keys, observed=True, dropna=False)[["is_counted", "is_confirmed"]].sum()
    return sums.set_axis(["detections", "confirmed"], axis=1)


def _history(effort: pd.DataFrame, events: pd.DataFrame, classes: list[str]) -> pd.DataFrame:
    days = effort.groupby(["site", "date"], dropna=False).hours.sum().reset_index()
    if len(days) * len(classes) > _MOST_HISTORY:
        raise UserError(
            f"{len(days)} days at sites, for {len(classes)} classes, are over {_MOST_HISTORY} rows "
            "of history. Keep only the classes that you survey."
        )
    keys = ["site", "date", "label"]
    every = days.merge(pd.DataFrame({"label": classes}, dtype=object), "cross")
    sums = _sums(events, keys).reset_index().astype({"date": every.date.dtype})
    history = every.merge(sums, "outer", keys).fillna({"hours": 0, "detections": 0, "confirmed": 0})
    history = history.astype({"detections": int, "confirmed": int, "site": str, "label": str})
    return history[[*keys, "hours", "detections", "confirmed"]]


def _hourly(effort: pd.DataFrame, events: pd.DataFrame, classes: list[str]) -> pd.DataFrame:
    hours = effort.groupby("hour").hours.sum().reset_index().astype({"hour": int})
    every = hours.merge(pd.DataFrame({"label": classes}, dtype=object), "cross")
    counts = _sums(events.dropna(subset="hour"), ["hour", "label"]).detections
    every = every.join(counts, on=["hour", "label"]).fillna({"detections": 0})
    return every.astype({"detections": int})[["hour", "label", "hours", "detections"]]


def _doubtful(events: pd.DataFrame) -> pd.DataFrame:
    keys = ["site", "date", "label"]
    best = events[events.is_listed].sort_values("score", ascending=False, kind="stable")
    best = best.drop_duplicates(keys)
    return best.loc[best.is_counted & ~best.is_confirmed, keys].astype({"site": str, "label": str})


def _corrected(events: pd.DataFrame, keys: list[str]) -> pd.DataFrame:
    """Returns each class's counts by these keys, and how many of its detections are right."""
    tables = []
    for name, own in events.groupby("label", observed=True):
        by = ["label", *keys]
        sums, group = _sums(own, by), own.groupby(by, observed=True, dropna=False).ngroup()
        is_listed = own.is_listed.to_numpy()
        stratum, state = (own[column].to_numpy()[is_listed] for column in ("stratum", "state"))
        counts = precision.tally(stratum, state, group.to_numpy()[is_listed], len(sums))
        found, added = precision.count(counts), np.bincount(group[~is_listed], minlength=len(sums))
        bounds = found[["right", "low", "high"]].rename(columns={"right": "corrected"})
        parts = [sums.reset_index(), found.sampled, bounds.add(added, axis=0).round(1)]
        if not keys:
            shares = precision.as_shares(precision.estimate(counts))[["precision", "low", "high"]]
            parts.append(shares.set_axis(_OF_PRECISION, axis=1))
        tables.append(pd.concat(parts, axis=1).assign(label=name))
    names = ["label", *keys, "detections", "confirmed", "sampled", "corrected", "low", "high"]
    return pd.concat(tables, ignore_index=True) if tables else pd.DataFrame(columns=names)
