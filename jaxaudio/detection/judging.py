"""From what the folds heard to thresholds, and to the tables that a run stores."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit, logit
from sklearn.metrics import f1_score

from jaxaudio.detection import events, scoring, trial
from jaxaudio.detection.labelled import Fold
from jaxaudio.detection.training import Trained

_ERRORS = 6  # Of each kind are kept for the report to play.
_CONTEXT = 1.0  # Lengths of a call, on each side of one that is played.
_MOST_PLAYED = 2**18  # Samples.


class Judged(NamedTuple):
    """The tables by their names (docs/reference/folders.md), and the sounds of the worst errors."""

    tables: dict[str, pd.DataFrame]
    errors: dict[str, np.ndarray]


def judge(trained: Trained, folds: list[Fold], window_s: float, precision: float | None) -> Judged:
    """Scores each fold at thresholds that only the parts which it trained on have chosen."""
    material, held_out = trained.stage.material, trained.held_out
    names = dict(enumerate(material.classes))
    stretches = _described(trained)
    marked = held_out.marks.assign(label=held_out.marks.label.map(names))
    heard = held_out.events.assign(label=held_out.events.label.map(names))
    seeds = [*dict.fromkeys(seed for seed, _ in trained.seconds)]
    learned = sorted({part for fold in folds for part in fold.train})
    tested = [fold for fold in folds if fold.test not in learned] or folds

    all_events: list[pd.DataFrame] = []
    all_marks: list[pd.DataFrame] = []
    for seed in [*seeds, trial.TEMPLATES]:
        found, marks = scoring.match(heard[heard.seed == seed], marked)
        cuts = {
            fold.test: scoring.thresholds(
                found[found.part.isin(fold.train)],
                marks[marks.part.isin(fold.train)],
                material.classes,
                precision,
            )
            for fold in tested
        }
        by_part = pd.concat(cuts, names=["part", "label"]).rename("threshold")
        all_events.append(found.join(by_part, on=["part", "label"]))
        all_marks.append(marks.assign(seed=seed).join(by_part, on=["part", "label"]))

    found, marks = (pd.concat(own, ignore_index=True) for own in (all_events, all_marks))
    rows = []
    for seed in seeds:
        for fold in tested:
            own = (
                _of(found, seed, fold),
                _of(marks, seed, fold),
                stretches[stretches.fold == fold.name],
            )
            about = {
                "seed": seed,
                "fold": fold.name,
                "train_seconds": round(trained.seconds[seed, fold.name], 3),
            }
            rows.append(about | _scores(*own, material.classes, window_s))
    errors, sounds = _errors(trained, found, marks)
    thresholds = pd.DataFrame(
        {
            "label": material.classes,
            "threshold": final_thresholds(found, marks, material.classes, precision),
        }
    )
    columns = ["seed", "stretch", "start_s", "end_s", "label", "score", "threshold"]
    tables = {
        "stretches": stretches.assign(is_tested=stretches.fold.isin([own.name for own in tested])),
        "events": found[[*columns, "is_right"]],
        "marks": marks[[*columns, "loudness_db"]],
        "thresholds": thresholds,
        "errors": errors,
        "results": pd.DataFrame(rows),
    }
    return Judged(tables, sounds)


def final_thresholds(
    found: pd.DataFrame, marks: pd.DataFrame, classes: list[str], precision: float | None
) -> np.ndarray:
    """Returns the final head's thresholds: the mean of each seed's, on the scale of log-odds.

    Rows with no threshold of their own were held out only for this. If there are any, the others
    are the user's test set, and have no say.
    """
    tables = [own[own.seed != trial.TEMPLATES] for own in (found, marks)]
    if marks.threshold.isna().any():
        tables = [own[own.threshold.isna()] for own in tables]
    found, marks = tables
    each = [
        scoring.thresholds(found[found.seed == seed], marks[marks.seed == seed], classes, precision)
        for seed in {*marks.seed} or {0}
    ]
    return expit(logit(each).mean(axis=0))


def _of(table: pd.DataFrame, seed: int, fold: Fold) -> pd.DataFrame:
    return table[(table.seed == seed) & (table.part == fold.test)]


def _described(trained: Trained) -> pd.DataFrame:
    """Returns the held-out stretches, with the recording of each real one and its start in that."""
    given = trained.stage.material.labelled.stretches
    about = pd.DataFrame({"path": given.path, "first_s": given.start / given.sample_rate})
    stretches = trained.held_out.stretches.join(about, on="stretch").drop(columns="part")
    return stretches.assign(group=pd.factorize(stretches.group)[0])


def _scores(
    found: pd.DataFrame,
    marks: pd.DataFrame,
    stretches: pd.DataFrame,
    classes: list[str],
    window_s: float,
) -> dict[str, float]:
    found = found[found.score >= found.threshold]
    counts = {"right": found.is_right.sum(), "found": len(found), "marked": len(marks)}
    rates = scoring.rates(pd.DataFrame(counts, [0])).iloc[0]
    true, said = (_by_window(own, stretches, classes, window_s) for own in (marks, found))
    true, said = (np.column_stack([own, ~own.any(axis=1)]) for own in (true, said))
    is_empty = stretches.empty
    return {
        "accuracy": np.nan if is_empty else (true == said).all(axis=1).mean(),
        "macro_f1": np.nan
        if is_empty
        else f1_score(true, said, average="macro", zero_division=np.nan),
        **{f"event_{name}": rates[name] for name in ("precision", "recall", "f1")},
        "false_per_hour": np.nan
        if is_empty
        else (rates.found - rates.right) * 3600 / stretches.seconds.sum(),
    }


def _by_window(
    table: pd.DataFrame, stretches: pd.DataFrame, classes: list[str], window_s: float
) -> np.ndarray:
    """Returns which classes each window has, with the stretches laid end to end."""
    counts = np.ceil(stretches.set_index("stretch").seconds / window_s)
    firsts = (counts.cumsum() - counts)[table.stretch].to_numpy()
    rows = np.ones(len(table), events.EVENT)
    rows["start"], rows["stop"] = (firsts + table[at] / window_s for at in ("start_s", "end_s"))
    rows["label"], starts = pd.Index(classes).get_indexer(table.label), np.arange(counts.sum())
    return events.in_windows(rows, starts, starts + 1, len(classes)) > 0


def _errors(
    trained: Trained, found: pd.DataFrame, marks: pd.DataFrame
) -> tuple[pd.DataFrame, dict[str, np.ndarray]]:
    """Returns the first seed's surest false alarms and loudest misses, and their sounds."""
    seed, rate = next(iter(trained.seconds))[0], trained.detector.grid.sample_rate
    false = found[(found.seed == seed) & ~found.is_right & (found.score >= found.threshold)]
    missed = marks[(marks.seed == seed) & (marks.score < marks.threshold)]
    columns = ["stretch", "part", "start_s", "end_s", "label", "score"]
    kinds = {
        "false": false.nlargest(_ERRORS, "score"),
        "missed": missed.nlargest(_ERRORS, "loudness_db"),
    }
    rows = pd.concat(
        [own[columns].assign(kind=kind) for kind, own in kinds.items()], ignore_index=True
    )
    context_s = _CONTEXT * max(trained.stage.material.seconds)
    rows["from_s"] = (rows.start_s - context_s).clip(lower=0)
    sounds = {
        str(row.Index): trial.sound(
            trained.stage,
            row,
            row.from_s,
            min(row.end_s + context_s, row.from_s + _MOST_PLAYED / rate),
        )
        for row in rows.itertuples()
    }
    return rows.drop(columns="part"), sounds
