"""Fits what needs no training: a linear model as a run's own, or the ear's to join a network."""

import functools
import time
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float

from jaxaudio.data.splits import Fold
from jaxaudio.run import linear, networks, plan
from jaxaudio.run.job import Job
from jaxaudio.run.learning import Clips
from jaxaudio.run.training import Network
from jaxaudio.storage import runs
from jaxaudio.train.trainer import State

_EAR_PENALTY = 0.1
_EAR_BALANCE = 0.5


class Solved(NamedTuple):
    """A fold's linear model, and its logits for the waves on each side."""

    params: dict[str, Any]
    train: Float[np.ndarray, "train classes"]
    validation: Float[np.ndarray, "validation classes"]
    test: Float[np.ndarray, "test classes"]


def solve(
    jobs: Mapping[Path, Job], clips: Clips, folds: Sequence[Fold], wanted: Sequence[Network]
) -> Iterator[tuple[Network, State, float]]:
    """Does for the optimiser `exact` what `training.train` does for the others."""

    @functools.lru_cache(maxsize=1)  # The seeds of a fold come together.
    def of_fold(workdir: Path, fold: int) -> tuple[State, float]:
        job, began, sides = jobs[workdir], time.perf_counter(), folds[fold]
        task, targets, train = job.lesson.task, job.lesson.targets, job.config.train
        assert targets is not None
        solved = _solved(job, clips, sides, train.balance or 0.0, train.penalty)
        history = np.full((1, 3, 2), np.nan, np.float32)
        for side, (logits, rows) in enumerate(zip(solved[1:], sides[1:], strict=True)):
            if len(rows):
                own = targets[clips.labels[rows]]
                history[0, side] = (
                    task.surprise(logits, own).mean(),
                    task.hits(logits, own).mean(),
                )
        fields: Any = np.int32(1), solved.params, {}, (), history, solved.test, solved.validation
        state = State(*fields)
        return state, time.perf_counter() - began

    for network in wanted:
        state, seconds = of_fold(network.workdir, network.fold)
        runs.write_weights(*network, {"params": state.params})
        yield network, state, seconds


def with_the_ear(job: Job) -> list[Solved]:
    """Returns each fold's linear model of what the ear hears, if the config joins that in."""
    if not (ear := networks.joined_ear(job.config)):
        return []
    clips, labelled = job.as_clips(), len(job.examples.of(np.arange(len(job.clips))))
    clips = clips._replace(features=plan.features(ear, clips.waves[:labelled]))
    return [_solved(job, clips, fold, _EAR_BALANCE, _EAR_PENALTY) for fold in job.wave_folds]


def _solved(job: Job, clips: Clips, fold: Fold, balance: float, penalty: float) -> Solved:
    targets = job.lesson.targets
    assert targets is not None
    params = linear.fit(clips, targets, fold.train, balance=balance, penalty=penalty)
    return Solved(params, *(linear.logits(params, clips.features, rows) for rows in fold[1:]))
