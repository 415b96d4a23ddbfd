"""Trains one cell, or finds it trained: a cell is stored under a digest of its config and data."""

import dataclasses
import hashlib
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import filelock
import jax
import numpy as np
import pandas as pd

from jaxaudio import config
from jaxaudio.errors import UserError
from jaxaudio.storage.runs import is_finished
from jaxaudio.storage.studies import CELLS
from jaxaudio.studies.catalogue import Plan
from jaxaudio.studies.design import Cell
from jaxaudio.train import fit, job, tables
from jaxaudio.train import plan as training


@dataclasses.dataclass(frozen=True)
class Trained:
    """A cell's results for the study's seeds.

    Attributes:
        columns: Its config's values by dotted key, its sizes, and its folder's name as `cell`.
        results: `results.csv`, with each network's last `validation` and `validation_loss`.
        predictions: `predictions.csv`, with each clip's `group`.
    """

    columns: dict[str, Any]
    results: pd.DataFrame
    predictions: pd.DataFrame


def prepare(plan: Plan, cell: Cell) -> job.Job:
    return job.prepare(config.change(plan.base.config, cell.changes), plan.corpus)


def key(ready: job.Job) -> str:
    """The same for any study, and any seeds, that would train the same networks."""
    recipe = ready.config.to_dict() | {"num_seeds": None, "first_seed": None}
    # Unset, these mean what a run did before they existed, so they must not change its key.
    for section in ("data", "train"):
        recipe[section] = {k: value for k, value in recipe[section].items() if value is not None}
    text = json.dumps([recipe, ready.fingerprint], sort_keys=True)
    return hashlib.sha256(text.encode()).hexdigest()[:12]


def runs(ready: job.Job, workdir: Path) -> Iterator[tuple[job.Job, Path]]:
    """The run folders that hold a cell's seeds: those begun before, then one for the rest."""
    folder = workdir / CELLS / key(ready)
    first, end = ready.config.first_seed, ready.config.first_seed + ready.config.num_seeds
    while first < end:
        begun = next(folder.glob(f"seeds{first}-*[0-9]"), None)
        last = int(begun.name.rpartition("-")[2]) if begun else end - 1
        seeds = config.change(ready.config, {"first_seed": first, "num_seeds": last + 1 - first})
        yield dataclasses.replace(ready, config=seeds), folder / f"seeds{first}-{last}"
        first = last + 1


def is_trained(ready: job.Job, workdir: Path) -> bool:
    return all(is_finished(path) for _, path in runs(ready, workdir))


def attempt(plan: Plan, cell: Cell, workdir: Path) -> Trained | str:
    """The cell's results, or why it has none."""
    try:
        return _train(prepare(plan, cell), workdir)
    except Exception as error:  # It may be the user's code. The other cells still count.
        return failure(error)


def _train(ready: job.Job, workdir: Path) -> Trained:
    """Raises a `UserError` if a network diverged, since the rest alone would flatter the cell."""
    # A second worker waits here, and then finds the work done.
    with filelock.FileLock(workdir / CELLS / key(ready) / ".lock"):
        done = [fit.fit(*run, with_baselines=False) for run in runs(ready, workdir)]
    jax.clear_caches()  # Or every cell's compiled program would stay in memory.

    def table(name: str) -> pd.DataFrame:
        rows = pd.concat([getattr(run, name) for run in done], ignore_index=True)
        return rows[rows.seed < ready.config.first_seed + ready.config.num_seeds]

    results, predictions, history = table("results"), table("predictions"), table("history")
    if diverged := results.accuracy.isna().sum():
        raise UserError(
            f"{diverged} of {len(results)} networks diverged. Lower config.train.learning_rate."
        )
    last = history[(history.side == "validation") & (history.epoch == ready.trainer.epochs)]
    last = last.rename(columns={"accuracy": "validation", "loss": "validation_loss"})
    columns = config.flatten(ready.config.to_dict()) | {
        "cell": key(ready),
        "growth": 1 + len(ready.copies),
        "train_clips": round(np.mean([len(fold.train) for fold in ready.folds])),
        "weights": training.measure(ready.trainer.model, ready.shape)[0],
        "collapsed": len(tables.collapsed(predictions)),
    }
    return Trained(
        columns,
        results.merge(last[["seed", "fold", "validation", "validation_loss"]], on=["seed", "fold"]),
        predictions.assign(group=ready.clips.group.to_numpy()[predictions["clip"]]),
    )


def describe(cell: Cell) -> str:
    """A cell's changes, as the command line would give them. Unset keys go without saying."""
    return " ".join(
        f"{name}={value:.3g}" if isinstance(value, float) else f"{name}={value}"
        for name, value in config.flatten(dict(cell.changes)).items()
        if value is not None
    )


def failure(error: Exception) -> str:
    return str(error) if isinstance(error, UserError) else f"{type(error).__name__}: {error}"
