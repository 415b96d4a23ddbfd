"""Gives each trained network its calibration and decision, without a look at its own test clips.

The evidence is the network's own training and validation clips, as scored by networks of the same
seed that did not train on them: the network itself, or those of the other folds.
"""

import collections
import dataclasses
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from jaxaudio import tasks
from jaxaudio.data.labels import BACKGROUND
from jaxaudio.run import calibration
from jaxaudio.run.decisions import Calibration, Decision
from jaxaudio.run.job import Job
from jaxaudio.storage.runs import Run

# Where the likeliest class is the label, biases follow the quirks of a few groups, at a cost.
_CLASS_BIAS_SD = 0.1


class Outcome(NamedTuple):
    """What is kept of one trained replica. Its logits are of each wave of the held-out clips.

    The members are the network and, if it is joined in, the ear's linear model.
    """

    seed: int
    fold: int
    history: Float[np.ndarray, "epochs sides 2"]
    test_logits: Float[np.ndarray, "test members classes"]
    validation_logits: Float[np.ndarray, "validation members classes"]
    frontend_params: Any
    seconds: float


class Judged(NamedTuple):
    """A network's rule, and the logits that it gives to each held-out clip by that rule."""

    calibration: Calibration
    decision: Decision
    test_logits: Float[np.ndarray, "test classes"]
    validation_logits: Float[np.ndarray, "validation classes"]


def judge_all(job: Job, outcomes: Sequence[Outcome]) -> list[Judged | None]:
    """Returns each network's rule and answers, or None if it diverged."""
    usable = [None if _diverged(job, outcome) else outcome for outcome in outcomes]
    by_seed = collections.defaultdict(list)
    for outcome in filter(None, usable):
        by_seed[outcome.seed].append(outcome)
    return [own and _judge(job, own, by_seed[own.seed]) for own in usable]


def _diverged(job: Job, outcome: Outcome) -> bool:
    """Says whether the numbers overflowed, or the loss ended at ten times that of guessing."""
    # A loss of the user's own may have any scale.
    guessing = np.inf if job.lesson.loss else job.lesson.task.loss_of_guessing(len(job.classes))
    is_finite = np.isfinite(np.vstack([outcome.test_logits, outcome.validation_logits])).all()
    return not (is_finite and outcome.history[-1, 0, 0] < 10 * guessing)


def _judge(job: Job, own: Outcome, of_its_seed: Sequence[Outcome]) -> Judged:
    task, examples, fold = job.lesson.task, job.examples, job.folds[own.fold]
    rows, logits = _evidence(job, own, of_its_seed)
    labelled, owners, weights = task.labelled(logits, examples.owners[rows], examples.shares[rows])
    truth = job.truth[owners]

    # A run that learned from whole recordings gives a window a label just if it detects it there.
    gated = task.several or (examples.are_windows and BACKGROUND in job.classes)
    fitted = calibration.fit(task, labelled, truth, weights, 1.0 if gated else _CLASS_BIAS_SD)
    spans_s = job.config.data.smoothing_seconds if examples.are_windows and gated else None

    def smoothing(seconds: float) -> tuple[int, Decision]:
        """Returns the errors of the best decision with that smoothing, and the decision."""
        rule = Decision(task, job.classes, np.zeros(len(job.classes)), gated, seconds)
        chances = task.chances(rule.of_windows(fitted(labelled), examples, owners))
        cuts = _thresholds(job.classes, chances, truth, weights)
        rule = dataclasses.replace(rule, thresholds=cuts)
        return int((rule.said(chances) != truth).any(axis=1).sum()), rule

    _, decision = min(
        (smoothing(float(seconds)) for seconds in spans_s or [0]), key=lambda pair: pair[0]
    )

    def answers(logits: np.ndarray, clips: np.ndarray) -> np.ndarray:
        return decision.of_clips(fitted(task.normalized(logits)), examples, clips)

    validation = answers(own.validation_logits, fold.validation)
    return Judged(fitted, decision, answers(own.test_logits, fold.test), validation)


def of_earlier_run(run: Run) -> tuple[Calibration, Decision]:
    """Returns the rule that all the networks share in a run that stored none, as 0.3.0 found it.

    It uses each clip's mean over the networks that never heard it, if they knew its classes.
    """
    classes, task = run.manifest["classes"], tasks.of(run.sounds is not None)
    parts = [(np.zeros((0, len(classes))), run.truth[:0])]
    for place, name in enumerate(run.manifest["folds"]):
        if own := [logits for (_, fold), logits in run.scores.items() if fold == place]:
            truth = run.truth[run.clips(name, "test")]
            is_fair = _has_only_classes_of(truth, run.truth[run.clips(name, "train")])
            parts.append((task.normalized(np.stack(own)).mean(axis=0)[is_fair], truth[is_fair]))
    logits, truth = map(np.concatenate, zip(*parts, strict=True))
    weights, logits = np.ones(len(truth)), logits[:, None]
    fitted = calibration.fit(task, logits, truth, weights)
    cuts = _thresholds(classes, task.chances(fitted(logits)), truth, weights)
    return fitted, Decision(task, classes, cuts, gated=task.several)


def _evidence(
    job: Job, own: Outcome, of_its_seed: Sequence[Outcome]
) -> tuple[Int[np.ndarray, " waves"], Float[np.ndarray, "waves members classes"]]:
    """Returns rows of the job's examples, in order, and the held-out logits of each."""
    examples, fold = job.examples, job.folds[own.fold]
    sources = [(fold, fold.validation, own.validation_logits, fold.validation)]
    for other in of_its_seed:
        theirs = job.folds[other.fold]
        sources.append((theirs, theirs.test, other.test_logits, fold.train))
    rows, logits = [], []
    for scorer, scored, scores, allowed in sources:
        waves = examples.of(scored)
        owners = examples.owners[waves]
        is_fair = _has_only_classes_of(job.truth[owners], job.truth[scorer.train])
        kept = is_fair & np.isin(owners, allowed)
        rows.append(waves[kept])
        logits.append(scores[kept])
    order = np.argsort(np.concatenate(rows))
    return np.concatenate(rows)[order], job.lesson.task.normalized(np.vstack(logits)[order])


def _has_only_classes_of(truth: tasks.Truth, trained: np.ndarray) -> Bool[np.ndarray, " clips"]:
    return np.logical_not(truth[:, ~trained.any(axis=0)].any(axis=1))


def _thresholds(
    classes: list[str], chances: tasks.Scores, truth: tasks.Truth, weights: calibration.Weights
) -> Float[np.ndarray, " classes"]:
    cuts = [calibration.threshold(*pair, weights) for pair in zip(chances.T, truth.T, strict=True)]
    return np.where(np.array(classes) == BACKGROUND, np.inf, cuts)
