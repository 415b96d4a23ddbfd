"""Trains cells, or finds them trained: a cell is stored under a digest of its config and data."""

import contextlib
import dataclasses
import functools
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import filelock
import jax
import numpy as np
import pandas as pd
from ml_collections import FrozenConfigDict

from jaxaudio.errors import UserError
from jaxaudio.run import config, fit, job, recipes, tables
from jaxaudio.storage import claims, files, manifests
from jaxaudio.storage.runs import is_finished, read
from jaxaudio.storage.studies import CELLS
from jaxaudio.studies.catalogue import Plan
from jaxaudio.studies.design import Cell


@dataclasses.dataclass(frozen=True)
class Trained:
    """A cell's results for the study's seeds.

    Attributes:
        columns: Its config's values by dotted key, its sizes, and its folder's name as `cell`.
        results: `results.csv`, with each network's last `validation_loss`.
        predictions: `predictions.csv`, with each clip's `group`.
        config: With all that follows the data filled in.
    """

    columns: dict[str, Any]
    results: pd.DataFrame
    predictions: pd.DataFrame
    config: FrozenConfigDict | None = None


def prepare(plan: Plan, cell: Cell) -> job.Job:
    return job.prepare(config.change(plan.base.config, cell.changes), plan.corpus, like=plan.base)


def key(ready: job.Job) -> str:
    """Returns a digest that any study, with any seeds, has for the same networks."""
    return _digest(ready.config.to_dict(), ready.fingerprint)


def folder(ready: job.Job, workdir: Path) -> Path:
    """Returns a cell's folder. One that was begun when configs had fewer keys has another name."""
    own = workdir / CELLS / key(ready)
    others = () if own.exists() else sorted(own.parent.glob(f"*/seeds*/{claims.RUN}"))
    return next((path.parents[1] for path in others if _stored_key(path) == own.name), own)


def runs(ready: job.Job, workdir: Path) -> Iterator[tuple[job.Job, Path]]:
    """Yields the runs that hold a cell's seeds: those begun before, then one for the rest."""
    home = folder(ready, workdir)
    first, end = ready.config.first_seed, ready.config.first_seed + ready.config.num_seeds
    while first < end:
        begun = next(home.glob(f"seeds{first}-*[0-9]"), None)
        last = int(begun.name.rpartition("-")[2]) if begun else end - 1
        seeds = config.change(ready.config, {"first_seed": first, "num_seeds": last + 1 - first})
        yield dataclasses.replace(ready, config=seeds), home / f"seeds{first}-{last}"
        first = last + 1


def is_trained(ready: job.Job, workdir: Path) -> bool:
    return all(is_finished(path) for _, path in runs(ready, workdir))


def attempt(plan: Plan, together: Sequence[Cell], workdir: Path) -> list[Trained | str]:
    """Returns each cell's results, or why it has none. They may differ only in hyperparameters."""
    outcomes: dict[int, Trained | str] = {}

    @contextlib.contextmanager
    def blaming(*places: int) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # It may be the user's code. The other cells still count.
            outcomes.update(dict.fromkeys(places, failure(error)))

    jobs: dict[int, job.Job] = {}
    for place, cell in enumerate(together):
        with blaming(place):
            ready = prepare(plan, cell)
            _check_folders(ready, workdir)
            jobs[place] = ready
    with blaming(*jobs):
        _fit([*jobs.values()], workdir)
    for place in jobs.keys() - outcomes.keys():
        with blaming(place):
            outcomes[place] = _read(jobs[place], workdir)
    jax.clear_caches()  # Or every compiled program would stay in memory.
    return [outcomes[place] for place in range(len(together))]


def _check_folders(ready: job.Job, workdir: Path) -> None:
    """Refuses a cell whose stored manifest is damaged, so that it cannot stop its companions."""
    for _, path in runs(ready, workdir):
        if (path / claims.RUN).exists():
            manifests.read(path / claims.RUN)


def _digest(values: dict[str, Any], fingerprint: str) -> str:
    recipe = config.completed(values) | {"num_seeds": None, "first_seed": None}
    return manifests.digest([recipe, fingerprint])[:12]


@functools.cache
def _stored_key(path: Path) -> str | None:
    with contextlib.suppress(UserError), files.intact(path):  # A damaged cell is nobody's.
        stored = manifests.read(path)
        return _digest(stored["config"], stored["fingerprint"])
    return None


def _fit(jobs: Sequence[job.Job], workdir: Path) -> None:
    with contextlib.ExitStack() as locks:
        # A second worker waits here, and then finds the work done.
        for home in sorted({folder(ready, workdir) for ready in jobs}):
            locks.enter_context(filelock.FileLock(home / ".lock"))
        fit.fit_together({path: own for ready in jobs for own, path in runs(ready, workdir)})


def _read(ready: job.Job, workdir: Path) -> Trained:
    """Raises a `UserError` if a network diverged, since the rest alone would flatter the cell."""
    done = [read(path) for _, path in runs(ready, workdir)]

    def table(name: str) -> pd.DataFrame:
        rows = pd.concat([getattr(run, name) for run in done], ignore_index=True)
        return rows[rows.seed < ready.config.first_seed + ready.config.num_seeds]

    results, predictions, history = table("results"), table("predictions"), table("history")
    if diverged := results.accuracy.isna().sum():
        raise UserError(
            f"{diverged} of {len(results)} networks diverged. Lower config.train.learning_rate."
        )
    last = history[(history.side == "validation") & (history.epoch == ready.lesson.all_epochs)]
    last = results[["seed", "fold"]].merge(last, how="left").set_index(results.index)
    # A cell of an earlier release has only its learning curve's last point.
    validation = results.get("validation", last.accuracy).fillna(last.accuracy)
    columns = config.flatten(ready.config.to_dict()) | {
        "cell": folder(ready, workdir).name,
        "growth": 1 + len(ready.copies),
        "train_clips": round(np.mean([len(fold.train) for fold in ready.folds])),
        "weights": ready.weights,
        "collapsed": len(tables.collapsed(predictions)),
    }
    return Trained(
        columns,
        results.assign(validation=validation, validation_loss=last.loss),
        predictions.assign(group=ready.clips.group.to_numpy()[predictions["clip"]]),
        ready.config,
    )


def describe(cell: Cell) -> str:
    """Returns a cell's changes as the command line would give them, without unset keys."""
    named = {key: recipes.as_named(key, value) for key, value in cell.changes.items()}
    return " ".join(
        f"{name}={value:.3g}" if isinstance(value, float) else f"{name}={value}"
        for name, value in config.flatten(named).items()
        if value is not None
    )


def failure(error: Exception) -> str:
    return str(error) if isinstance(error, UserError) else f"{type(error).__name__}: {error}"
