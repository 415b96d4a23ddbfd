"""Trains jobs and stores their runs. Jobs that differ only in hyperparameters train together."""

import collections
import contextlib
from collections.abc import Mapping, Sequence
from pathlib import Path

import jax
import numpy as np
from flax.traverse_util import flatten_dict

from jaxaudio.data.splits import Fold, trained_on
from jaxaudio.run import (
    augmentation,
    baselines,
    callbacks,
    detecting,
    hyperparameters,
    judging,
    manifest,
    optimizers,
    own_code,
    plan,
    solving,
    tables,
    training,
)
from jaxaudio.run.job import Job
from jaxaudio.run.judging import Outcome
from jaxaudio.run.learning import Clips
from jaxaudio.run.training import Network
from jaxaudio.storage import runs, trust
from jaxaudio.train.trainer import Replica, State


def fit(job: Job, workdir: Path, detector: detecting.Plan | None = None) -> runs.Run:
    """Starts, resumes or just opens the job's run in `workdir`."""
    fit_together({workdir: job}, is_standalone=True, detector=detector)
    return runs.read(workdir)


def fit_together(
    jobs: Mapping[Path, Job], *, is_standalone: bool = False, detector: detecting.Plan | None = None
) -> None:
    """Finishes the run in each folder. The jobs may differ only in hyperparameters and seeds.

    A run that `is_standalone`, unlike a study's cell, also gets baselines, its files' prints,
    and any `detector`.
    """
    with contextlib.ExitStack() as claims:
        for workdir, job in jobs.items():
            trust.remember(own_code.names(job.config))
            claims.enter_context(manifest.claim(workdir, manifest.of(job, detector)))
        if unfinished := {path: job for path, job in jobs.items() if not runs.is_finished(path)}:
            _train(unfinished, is_standalone, detector)
        for workdir in jobs:
            runs.tidy(workdir)


def _train(jobs: Mapping[Path, Job], is_standalone: bool, detector: detecting.Plan | None) -> None:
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
    if first.config.train.optimizer == optimizers.EXACT:
        trained = solving.solve(jobs, clips, folds, networks)
    else:
        trained = training.train(first.lesson, clips, replica, networks, callbacks.of(first.config))
    ears = solving.with_the_ear(first)
    outcomes: dict[Path, list[Outcome]] = collections.defaultdict(list)
    for network, state, seconds in trained:
        job, own = jobs[network.workdir], outcomes[network.workdir]
        own.append(_outcome(job, network, state, seconds, ears))
        if len(own) == len(job.replicas):
            stored = _contents(
                job, network.workdir, outcomes.pop(network.workdir), ears, is_standalone
            )
            found, arrays = _joined(stored, detecting.contents(detector)) if detector else stored
            runs.finish(network.workdir, found, **arrays)


def _inputs(job: Job) -> tuple[Clips, list[Fold]]:
    assert job.lesson.targets is not None
    return plan.expand(
        job.fixed,
        job.as_clips(),
        job.wave_folds,
        job.copies,
        targets=job.lesson.targets,
        keep_waves=augmentation.needs_waves(job.config),
    )


def _outcome(
    job: Job, network: Network, state: State, seconds: float, ears: Sequence[solving.Solved]
) -> Outcome:
    def members(side: str) -> np.ndarray:
        waves = getattr(job.wave_folds[network.fold], side)
        own = getattr(state, f"{side}_logits")[: len(waves)]  # Without the padding.
        return np.stack([own, getattr(ears[network.fold], side)] if ears else [own], axis=1)

    # Copies, since a view would keep its whole cohort in memory.
    history, frontend = jax.tree.map(np.array, (state.history, state.params.get("frontend")))
    held_out = members("test"), members("validation")
    return Outcome(network.seed, network.fold, history, *held_out, frontend, seconds)


def _contents(
    job: Job,
    workdir: Path,
    outcomes: Sequence[Outcome],
    ears: Sequence[solving.Solved],
    is_standalone: bool,
) -> detecting.Contents:
    outcomes = sorted(outcomes, key=lambda outcome: (outcome.seed, outcome.fold))
    judged = judging.judge_all(job, outcomes)
    found = tables.make(job, outcomes, judged)
    if is_standalone:
        found["baselines"] = baselines.mfcc(job)
    scores = {
        (outcome.seed, outcome.fold): own.test_logits.astype(np.float32)
        for outcome, own in zip(outcomes, judged, strict=True)
        if own
    }
    worst = tables.worst_waves(job, found["predictions"])
    arrays = {
        "mistakes": {str(clip): wave for clip, wave in worst.items()},
        "scores": {runs.replica_name(*network): logits for network, logits in scores.items()},
    }
    if is_standalone:
        trained = {*job.clips.file_digest.iloc[trained_on(job.folds)]}
        arrays["prints"] = {digest: job.examples.corpus.prints()[digest] for digest in trained}
    if ears:
        by_fold = {f"fold{place + 1}": own.params for place, own in enumerate(ears)}
        arrays["ear"] = flatten_dict(by_fold, sep="/")
    if scores and own_code.names(job.config, own_code.PARTS_THAT_PREDICT):
        arrays["probe"] = _probe(job, workdir, *min(scores))
    return detecting.Contents(found, arrays)


def _joined(classifier: detecting.Contents, detector: detecting.Contents) -> detecting.Contents:
    """Returns the files of both, with one table of results. Its accuracy is the classifier's."""
    of_events = detector.tables["results"].drop(columns=["accuracy", "macro_f1", "train_seconds"])
    results = classifier.tables["results"].merge(of_events, "left", ["seed", "fold"])
    tables = classifier.tables | detector.tables | {"results": results}
    return detecting.Contents(tables, classifier.arrays | detector.arrays)


def _probe(job: Job, workdir: Path, seed: int, fold: int) -> dict[str, np.ndarray]:
    """Returns what a network answers to two clips, by which a change of its code will show."""
    waves, variables = (
        np.array(job.examples.waves[[0, len(job.clips) - 1]]),
        runs.read_weights(workdir, seed, fold),
    )
    logits = own_code.answers(job.config, variables, waves, len(job.classes))
    return {"waves": waves, "logits": logits, "network": np.array([seed, fold])}
