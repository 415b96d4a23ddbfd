"""Trains jobs and stores their runs. Jobs that differ only in hyperparameters train together."""

import collections
import contextlib
import json
from collections.abc import Mapping, Sequence
from pathlib import Path

import jax
import numpy as np

from jaxaudio.data.splits import Fold
from jaxaudio.run import (
    augmentation,
    baselines,
    callbacks,
    hyperparameters,
    manifest,
    own_code,
    plan,
    tables,
    training,
)
from jaxaudio.run.job import Job
from jaxaudio.run.learning import Clips
from jaxaudio.run.training import Network
from jaxaudio.storage import runs, trust
from jaxaudio.train.trainer import Replica, State


def fit(job: Job, workdir: Path) -> runs.Run:
    """Starts, resumes or just opens the job's run in `workdir`."""
    fit_together({workdir: job}, with_baselines=True)
    return runs.read(workdir)


def program_key(job: Job) -> str:
    """Returns a text that is the same for jobs that can share one compiled program."""
    return json.dumps([hyperparameters.without(job.config), job.fingerprint], sort_keys=True)


def fit_together(jobs: Mapping[Path, Job], *, with_baselines: bool = False) -> None:
    """Finishes the run in each folder. All the jobs must have one `program_key`."""
    with contextlib.ExitStack() as claims:
        for workdir, job in jobs.items():
            trust.remember(own_code.names(job.config))
            claims.enter_context(manifest.claim(workdir, manifest.of(job)))
        if unfinished := {path: job for path, job in jobs.items() if not runs.is_finished(path)}:
            _train(unfinished, with_baselines)
        for workdir in jobs:
            runs.tidy(workdir)


def _train(jobs: Mapping[Path, Job], with_baselines: bool) -> None:
    first = next(iter(jobs.values()))
    clips, folds = _inputs(first)
    unlabelled = [*map(first.unlabelled, first.folds)] if first.lesson.unlabelled_epochs else []
    numbers = {workdir: hyperparameters.of(job.config) for workdir, job in jobs.items()}

    def replica(network: Network) -> Replica:
        own = numbers[network.workdir]
        return plan.replica(network.seed, network.fold, own, folds, unlabelled)

    # Fold by fold, since a cohort waits for its largest fold.
    networks = [
        Network(workdir, seed, fold)
        for workdir, job in jobs.items()
        for seed, fold in sorted(job.replicas, key=lambda pair: pair[::-1])
    ]
    outcomes: dict[Path, list[tables.Outcome]] = collections.defaultdict(list)
    for network, state, seconds in training.train(
        first.lesson, clips, replica, networks, callbacks.of(first.config)
    ):
        job, own = jobs[network.workdir], outcomes[network.workdir]
        own.append(_outcome(job, network, state, seconds))
        if len(own) == len(job.replicas):
            _finish(job, network.workdir, outcomes.pop(network.workdir), with_baselines)


def _inputs(job: Job) -> tuple[Clips, list[Fold]]:
    assert job.lesson.targets is not None
    return plan.expand(
        job.fixed,
        Clips(None, job.labels[job.owners], job.waves, job.shares),
        [Fold(fold.name, *map(job.waves_of, fold[1:])) for fold in job.folds],
        job.copies,
        targets=job.lesson.targets,
        keep_waves=augmentation.needs_waves(job.config),
    )


def _outcome(job: Job, network: Network, state: State, seconds: float) -> tables.Outcome:
    # Copies, since a view would keep its whole cohort in memory.
    history, test, validation = map(
        np.array, (state.history, state.test_logits, state.validation_logits)
    )
    fold = job.folds[network.fold]
    return tables.Outcome(
        network.seed,
        network.fold,
        history,
        tables.by_clip(job, test, fold.test),
        tables.by_clip(job, validation, fold.validation),
        jax.tree.map(np.array, state.params.get("frontend")),
        seconds,
    )


def _finish(
    job: Job, workdir: Path, outcomes: Sequence[tables.Outcome], with_baselines: bool
) -> None:
    outcomes = sorted(outcomes, key=lambda outcome: (outcome.seed, outcome.fold))
    found = tables.make(job, outcomes)
    if with_baselines:
        found["baselines"] = baselines.mfcc(job)
    usable = [outcome for outcome in outcomes if not tables.diverged(job, outcome)]
    worst = tables.worst_waves(job, found["predictions"])
    arrays = {
        "mistakes": {str(clip): wave for clip, wave in worst.items()},
        "scores": {runs.replica_name(own.seed, own.fold): own.test_logits for own in usable},
    }
    if usable and own_code.names(job.config, own_code.PARTS_THAT_PREDICT):
        arrays["probe"] = _probe(job, workdir, usable[0].seed, usable[0].fold)
    runs.finish(workdir, found, **arrays)


def _probe(job: Job, workdir: Path, seed: int, fold: int) -> dict[str, np.ndarray]:
    """Returns what a network answers to two clips, by which a change of its code will show."""
    waves, variables = (
        np.array(job.waves[[0, len(job.clips) - 1]]),
        runs.read_weights(workdir, seed, fold),
    )
    logits = own_code.answers(job.config, variables, waves, len(job.classes))
    return {"waves": waves, "logits": logits, "network": np.array([seed, fold])}
