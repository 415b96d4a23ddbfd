"""How well events match marks. The report and `evaluate` both score with this."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd
from jaxtyping import Float
from scipy.special import expit, logit

LEAST_OVERLAP = 0.3  # Of the union, as in DCASE's few-shot task.
THRESHOLDS = expit(np.linspace(-4.5, 6, 211))
_USUAL_THRESHOLD = 0.6
_USUAL_SD = 1.0  # Of a threshold's log-odds, before any calls are seen.
_CLASS_SD = 0.8  # And of a class's, around that of all classes.
_MOST_EVIDENCE = 100  # Calls. More from the same few places say little more of the next.


def as_marks(rows: pd.DataFrame) -> pd.DataFrame:
    """Returns a mark for each of each row's `sounds`, or one with no label if it is `unsure`."""
    rows = rows[rows.unsure | (rows.sounds.map(len) > 0)]
    stops = rows.stop.mask(rows.stop - rows.start <= 1, rows.start)  # A point has no length.
    times = {"start_s": rows.start / rows.sample_rate, "end_s": stops / rows.sample_rate}
    labels = rows.sounds.astype(object).mask(rows.unsure)
    return pd.DataFrame(times | {"label": labels, "unsure": rows.unsure}).explode("label")


def match(events: pd.DataFrame, marks: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Says whether each event `is_right`, and gives each sure mark its event's `score`, or 0.

    Both have a `stretch`, `start_s`, `end_s` and `label`. A mark may be `unsure`, and then of any
    class if it has no label. A wrong event that lies on such a mark is dropped. Events choose in
    the order of their scores, so one matching serves every threshold.
    """
    events = events.sort_values("score", ascending=False, kind="stable").reset_index(drop=True)
    marks = marks.reset_index(drop=True)
    found, marked = _on_one_line(events, marks)
    is_right, is_doubtful = np.zeros((2, len(events)), bool)
    scores = np.zeros(len(marks))
    for label, own in events.groupby("label").indices.items():
        is_own = (marks.label == label).to_numpy()
        true = np.flatnonzero(is_own & ~marks.unsure)
        for event, mark in _pairs(found[own], marked[true]):
            is_right[own[event]], scores[true[mark]] = True, events.score[own[event]]
        doubts = marked[marks.unsure & (is_own | marks.label.isna())]
        begun = np.searchsorted(np.sort(doubts[:, 0]), found[own, 1])
        is_doubtful[own] = begun > np.searchsorted(np.sort(doubts[:, 1]), found[own, 0], "right")
    judged = events.assign(is_right=is_right)[is_right | ~is_doubtful]
    return judged, marks.assign(score=scores)[~marks.unsure]


def _on_one_line(*tables: pd.DataFrame) -> list[Float[np.ndarray, "_ 2"]]:
    """Returns each table's starts and ends, as if the stretches followed each other."""
    names = pd.Index(sorted({name for own in tables for name in own.stretch}))
    times = [own[["start_s", "end_s"]].to_numpy(float) for own in tables]
    apart = 2 + max(own.max(initial=0) for own in times)
    pairs = zip(tables, times, strict=True)
    return [own + apart * names.get_indexer(table.stretch)[:, None] for table, own in pairs]


def _pairs(
    found: Float[np.ndarray, "events 2"], marked: Float[np.ndarray, "marks 2"]
) -> Iterator[tuple[int, int]]:
    """Lets each event in turn take the free mark that it overlaps best, if that is enough."""
    order = np.argsort(marked[:, 0], kind="stable")
    (starts, ends), is_free = marked[order].T, np.ones(len(order), bool)
    firsts = np.searchsorted(np.maximum.accumulate(ends), found[:, 0])
    lasts = np.searchsorted(starts, found[:, 1], "right")
    for event in np.flatnonzero(lasts > firsts):
        (start, end), near = found[event], slice(firsts[event], lasts[event])
        shared = np.minimum(ends[near], end) - np.maximum(starts[near], start)
        shares = shared / (np.maximum(ends[near], end) - np.minimum(starts[near], start))
        is_met_point = (starts[near] == ends[near]) & (shared == 0)
        shares = np.where(is_met_point, LEAST_OVERLAP, shares) * is_free[near]
        if shares.max() >= LEAST_OVERLAP:
            is_free[best := firsts[event] + shares.argmax()] = False
            yield int(event), order[best]


def curve(events: pd.DataFrame, marks: int) -> pd.DataFrame:
    """Returns the counts and the rates of matched events at each of `THRESHOLDS`."""

    def reaching(scores: pd.Series) -> np.ndarray:
        return len(scores) - np.searchsorted(np.sort(scores), THRESHOLDS)

    right, found = reaching(events.score[events.is_right]), reaching(events.score)
    return rates(pd.DataFrame({"right": right, "found": found, "marked": marks}, THRESHOLDS))


def rates(counts: pd.DataFrame) -> pd.DataFrame:
    """Adds `precision`, `recall` and `f1` to counts of what is `right`, `found` and `marked`."""
    return counts.assign(
        precision=counts.right / counts.found,
        recall=counts.right / counts.marked,
        f1=2 * counts.right / (counts.found + counts.marked),
    )


def thresholds(
    events: pd.DataFrame, marks: pd.DataFrame, classes: Sequence[str], precision: float | None
) -> pd.Series:
    """Returns each class's threshold for the best F1 of matched events, or for a `precision`."""
    counts, by_class = marks.label.value_counts(), dict([*events.groupby("label")])
    curves = {
        name: curve(by_class.get(name, events[:0]), int(counts.get(name, 0))) for name in classes
    }
    if precision is not None:
        return pd.Series({name: _for_precision(own, precision) for name, own in curves.items()})
    of_all = _for_f1(curve(events, len(marks)), _USUAL_THRESHOLD, _USUAL_SD)
    if len(classes) == 1:
        return pd.Series(of_all, classes)
    return pd.Series({name: _for_f1(own, of_all, _CLASS_SD) for name, own in curves.items()})


def _for_f1(found: pd.DataFrame, usual: float, sd: float) -> float:
    """With few calls, many thresholds are about as good. This is their mean, weighed by F1."""
    odds = logit(THRESHOLDS)
    belief = -0.5 * ((odds - logit(usual)) / sd) ** 2
    belief += min(found.marked.iloc[0], _MOST_EVIDENCE) * found.f1.fillna(0).to_numpy()
    return float(expit(np.average(odds, weights=np.exp(belief - belief.max()))))


def _for_precision(found: pd.DataFrame, precision: float) -> float:
    """Returns the lowest threshold that has it, or else the most precise one."""
    # One more event each way is imagined, so that a handful of right ones is no certainty.
    likely = (found.right + precision) / (found.found + 2)
    return float(THRESHOLDS[np.argmax(likely >= min(precision, likely.max()))])


def counted(events: pd.DataFrame, marks: pd.DataFrame, by: list[str]) -> pd.DataFrame:
    """Counts what is `right`, `found` and `marked`, of events that reach their `threshold`."""
    found = events[events.score >= events.threshold].groupby(by).is_right
    counts = {"right": found.sum(), "found": found.size(), "marked": marks.groupby(by).size()}
    return pd.DataFrame(counts).fillna(0).astype(int)
