"""From trained cells to a study's tables. Nothing here is chosen on test clips."""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import pearsonr

from jaxaudio import stats
from jaxaudio.storage.studies import FIRST_SEEDS
from jaxaudio.studies import cells
from jaxaudio.studies.cells import Trained
from jaxaudio.studies.design import Cell, Study

Done = Sequence[tuple[Cell, Trained]]


def tables(
    study: Study, outcomes: Sequence[Trained | str], most_seeds: int | None = None
) -> dict[str, pd.DataFrame]:
    """Returns a study's tables, given each cell's results or why there are none.

    `most_seeds` is given if only some cells went on to so many.
    """
    pairs = list(zip(study.cells, outcomes, strict=True))
    done = [(cell, outcome) for cell, outcome in pairs if isinstance(outcome, Trained)]
    keys = list(dict.fromkeys(key for cell in study.cells for key in cell.changes))
    found = {"cells": pd.DataFrame([_cell(cell, outcome, keys) for cell, outcome in pairs])}
    if not done:
        return found

    names = dict.fromkeys(cell.arm for cell, _ in done)
    chosen = {
        name: choose([pair for pair in done if pair[0].arm == name], first_only=bool(most_seeds))
        for name in names
    }
    arms = pd.DataFrame([{"arm": name} | row for name, (row, _) in chosen.items()])
    arms = arms.sort_values("validation", ascending=False, kind="stable")
    results = [own.results.assign(arm=cell.arm, cell=own.columns["cell"]) for cell, own in done]
    predictions = {name: chosen[name][1] for name in arms.arm}
    return found | {
        "arms": arms,
        "comparisons": stats.compare(predictions, most_seeds=most_seeds),
        "claims": _claims(study, predictions, most_seeds),
        "correlations": _correlations(study, found["cells"]),
        "budgets": _budgets(study, done),
        "results": pd.concat(results),
    }


def winner(outcomes: Sequence[Trained | str]) -> Trained | None:
    """Returns the cell that did best on the validation clips of all folds."""
    return max(
        (outcome for outcome in outcomes if isinstance(outcome, Trained)),
        key=lambda own: (own.results.validation.mean(), -own.results.validation_loss.mean()),
        default=None,
    )


def picked(results: Mapping[int, pd.DataFrame]) -> pd.DataFrame:
    """Returns, for each fold, the networks of the cell `n` that is best on its validation clips.

    One pick for all folds would leak, since one fold's validation clips are another's test clips.
    """
    rows = pd.concat([own.assign(n=n) for n, own in results.items()])
    means = rows.groupby(["fold", "n"], as_index=False).mean()
    ranked = means.sort_values(["validation", "validation_loss"], ascending=[False, True])
    return rows.merge(ranked.drop_duplicates("fold")[["fold", "n"]])


def choose(candidates: Done, first_only: bool = False) -> tuple[dict[str, Any], pd.DataFrame]:
    """Returns a row and the predictions of each fold's best cell, on the seeds that those share.

    With `first_only`, the seeds that every cell of a race has make the choice.
    """
    results = {n: own.results for n, (_, own) in enumerate(candidates)}
    choosing = sorted({*results[0].seed})[: FIRST_SEEDS if first_only else None]
    choice = picked({n: own[own.seed.isin(choosing)] for n, own in results.items()})
    cell_of = choice.groupby("fold").n.first()
    last_seed = min(results[n].seed.max() for n in cell_of)

    def of_chosen(table: str) -> pd.DataFrame:
        parts = [(getattr(candidates[n][1], table), fold) for fold, n in cell_of.items()]
        return pd.concat(
            rows[(rows.fold == fold) & (rows.seed <= last_seed)] for rows, fold in parts
        )

    predictions, picks = of_chosen("predictions"), of_chosen("results")
    usual = candidates[cell_of.mode()[0]][0]
    by_test = [(own.predictions.label == own.predictions.predicted).mean() for _, own in candidates]
    row = _scores(predictions, picks) | {
        "usual_arm": usual.arm,
        "usual_cell": cells.describe(usual),
        "picked_on_test": max(by_test),
    }
    return row, predictions


def _scores(predictions: pd.DataFrame, results: pd.DataFrame) -> dict[str, float]:
    scores = stats.estimate(predictions)
    accuracy, has_several = scores["accuracy"], "average_precision" in results
    return {
        "accuracy": accuracy.mean,
        "low": accuracy.low,
        "high": accuracy.high,
        "seeds": len(accuracy.by_seed),
        "seed_sd": accuracy.by_seed.std(),
        # With several labels it is over the classes, as in a run, and not over their combinations.
        "macro_f1": results.macro_f1.mean() if has_several else scores["macro_f1"].mean,
        "validation": results.validation.mean(),
        "train_seconds": results.train_seconds.mean(),
    }


def _cell(cell: Cell, outcome: Trained | str, keys: list[str]) -> dict[str, Any]:
    row = {"arm": cell.arm, "changes": cells.describe(cell), **cell.tags}
    if isinstance(outcome, str):
        return row | {"error": outcome}
    shown = ["cell", "growth", "train_clips", "weights", "collapsed", *keys]
    row |= {key: outcome.columns[key] for key in shown if key in outcome.columns}
    return row | _scores(outcome.predictions, outcome.results) | {"error": ""}


def _claims(
    study: Study, predictions: Mapping[str, pd.DataFrame], most_seeds: int | None
) -> pd.DataFrame:
    tested = [own for own in study.claims if {own.better, own.worse} <= {*predictions}]
    pairs = [(own.better, own.worse) for own in tested]
    table = stats.compare(predictions, pairs, most_seeds=most_seeds)
    return pd.DataFrame({"claim": [own.text for own in tested]}).join(table)


def _correlations(study: Study, table: pd.DataFrame) -> pd.DataFrame:
    rows = []
    for figure in (figure for figure in study.figures if figure.kind == "scatter"):
        points = table.reindex(columns=[figure.x, figure.y]).apply(pd.to_numeric, errors="coerce")
        x, y = points.dropna().to_numpy(float).T
        if len(x) > 3 and np.ptp(x) and np.ptp(y):
            test = pearsonr(x, y)
            rows.append(
                (figure.x, figure.y, test.statistic, *test.confidence_interval(), test.pvalue)
            )
    found = pd.DataFrame(rows, columns=["x", "y", "r", "low", "high", "p"])
    return found.assign(p=stats.holm(found.p.to_numpy(float)))


def _budgets(study: Study, done: Done) -> pd.DataFrame:
    rows = []
    for seconds, growth in itertools.product(study.budget_seconds, study.budget_growth):
        within = [
            (cell, own)
            for cell, own in done
            if own.results.train_seconds.mean() <= seconds and own.columns["growth"] <= growth
        ]
        rows.append({"seconds": seconds, "growth": growth} | (choose(within)[0] if within else {}))
    return pd.DataFrame(rows)
