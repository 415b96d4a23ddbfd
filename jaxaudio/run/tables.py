"""Turns what the replicas learned into the run folder's tables."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import numpy as np
import pandas as pd
from jaxtyping import Float, Int
from scipy.special import expit, softmax
from sklearn.metrics import accuracy_score, f1_score

from jaxaudio import stats
from jaxaudio.data import dataset, labels
from jaxaudio.data.labels import BACKGROUND
from jaxaudio.frontends.adaptive import Adaptive
from jaxaudio.run import decisions, networks
from jaxaudio.run.job import Job
from jaxaudio.train.trainer import SIDES

_MISTAKES, _MISTAKE_SECONDS, _MISTAKE_SAMPLES = 12, 10, 480_000


class Outcome(NamedTuple):
    """What the tables need from one trained replica."""

    seed: int
    fold: int
    history: Float[np.ndarray, "epochs sides 2"]
    test_logits: Float[np.ndarray, "test classes"]
    validation_logits: Float[np.ndarray, "validation classes"]
    frontend_params: Any
    seconds: float


def make(job: Job, outcomes: Sequence[Outcome]) -> dict[str, pd.DataFrame]:
    clips = job.clips.assign(
        start_s=job.clips.start / job.clips.sample_rate,
        end_s=job.clips.stop / job.clips.sample_rate,
    )
    columns = ["path", "label", "group", "start_s", "end_s", "sample_rate", "file_digest", "sound"]
    sides = [
        pd.DataFrame({"fold": fold.name, "clip": getattr(fold, side), "side": side})
        for fold in job.folds
        for side in SIDES
    ]
    rules = [_rule(job, outcome) for outcome in outcomes]
    predictions = [_predictions(job, *pair) for pair in zip(outcomes, rules, strict=True)]
    results = [_result(job, *own) for own in zip(outcomes, rules, predictions, strict=True)]
    return _filters(job, outcomes) | {
        "data": clips[columns].reset_index(names="clip"),
        "splits": pd.concat(sides),
        "history": pd.concat(_history(job, outcome) for outcome in outcomes),
        "predictions": pd.concat(predictions, ignore_index=True),
        "results": pd.DataFrame(results),
    }


def by_clip(
    job: Job, logits: Float[np.ndarray, "padded classes"], clips: Int[np.ndarray, " clips"]
) -> Float[np.ndarray, "clips classes"]:
    """Returns the logits of whole clips, from those of their waves."""
    waves = job.waves_of(clips)
    return job.lesson.task.unite(logits[: len(waves)], job.owners[waves], job.shares[waves])


def diverged(job: Job, outcome: Outcome) -> bool:
    """Says whether the numbers overflowed, or the loss ended at ten times that of guessing."""
    # A loss of the user's own may have any scale.
    guessing = np.inf if job.lesson.loss else job.lesson.task.loss_of_guessing(len(job.classes))
    return not (
        np.isfinite(outcome.test_logits).all() and outcome.history[-1, 0, 0] < 10 * guessing
    )


def collapsed(predictions: pd.DataFrame) -> pd.DataFrame:
    """Returns the `seed` and `fold` of each network that gave several classes the same label."""
    answers = predictions.groupby(["seed", "fold"])[["label", "predicted"]].nunique().reset_index()
    return answers.loc[(answers.predicted == 1) & (answers.label > 1), ["seed", "fold"]]


def rank_mistakes(predictions: pd.DataFrame) -> pd.DataFrame:
    """Ranks the misheard clips: by how many seeds erred, then by how sure they were."""
    wrong = predictions[predictions.label != predictions.predicted]
    ranked = wrong.groupby("clip").agg(seeds=("seed", "size"), confidence=("confidence", "mean"))
    return ranked.sort_values(["seeds", "confidence"], ascending=False, kind="stable")


def worst_waves(job: Job, predictions: pd.DataFrame) -> dict[int, np.ndarray]:
    """Returns the audio of the worst mistakes, so that a report can be drawn without the data."""
    most = min(_MISTAKE_SECONDS * job.config.data.sample_rate, _MISTAKE_SAMPLES)
    worst = rank_mistakes(predictions).index[:_MISTAKES]
    loudest = pd.Series(job.shares).groupby(job.owners).idxmax()
    return {int(clip): dataset.loudest(job.waves[loudest[clip]], most) for clip in worst}


def _windows(job: Job, logits: np.ndarray, clips: np.ndarray) -> decisions.Windows:
    recordings = pd.factorize(job.clips.file_digest.to_numpy()[clips])[0]
    chances = softmax(np.nan_to_num(logits), axis=1)
    return decisions.Windows(chances, recordings, job.classes.index(BACKGROUND))


def _rule(job: Job, outcome: Outcome) -> decisions.Rule | None:
    """Chooses how to tell events from background, if the clips are windows that have both."""
    data, clips = job.config.data, job.folds[outcome.fold].validation
    if not (data.hop_seconds and BACKGROUND in job.classes):
        return None
    spans = [
        1 + 2 * int(seconds / data.hop_seconds / 2) for seconds in data.smoothing_seconds or [0]
    ]
    windows = _windows(job, outcome.validation_logits, clips)
    return decisions.choose(windows, job.labels[clips], spans)


def _predictions(job: Job, outcome: Outcome, rule: decisions.Rule | None) -> pd.DataFrame:
    fold = job.folds[outcome.fold]
    test = fold.test[:0] if diverged(job, outcome) else fold.test
    logits = outcome.test_logits[: len(test)]
    if job.lesson.task.several:
        predicted = [labels.name(np.array(job.classes)[row > 0].tolist()) for row in logits]
        confidence = expit(np.abs(logits)).prod(axis=1)
    else:
        said = (
            decisions.decide(_windows(job, logits, test), rule) if rule else logits.argmax(axis=1)
        )
        predicted = np.array(job.classes)[said].tolist()
        confidence = softmax(logits, axis=1)[np.arange(len(said)), said]
    return pd.DataFrame(
        {
            "seed": outcome.seed,
            "fold": fold.name,
            "path": job.clips.path.to_numpy()[test],
            "label": job.clips.label.to_numpy()[test],
            "predicted": pd.Series(predicted, dtype=str),
            "confidence": confidence,
            "clip": test,
        }
    )


def _result(
    job: Job, outcome: Outcome, rule: decisions.Rule | None, predictions: pd.DataFrame
) -> dict[str, object]:
    pair = predictions.label, predictions.predicted
    row = {
        "seed": outcome.seed,
        "fold": job.folds[outcome.fold].name,
        "accuracy": accuracy_score(*pair) if len(predictions) else np.nan,
        "macro_f1": f1_score(*pair, average="macro") if len(predictions) else np.nan,
        "train_seconds": round(outcome.seconds, 3),
    }
    if job.lesson.task.several and len(predictions):
        assert job.lesson.targets is not None
        truth = job.lesson.targets[job.labels[predictions["clip"]]]
        row["macro_f1"] = f1_score(
            truth, outcome.test_logits > 0, average="macro", zero_division=np.nan
        )
        precisions = stats.average_precision(truth, outcome.test_logits)
        row["average_precision"] = pd.Series(precisions).mean()
    if rule:
        row |= {"smoothing_s": rule.span * job.config.data.hop_seconds, "threshold": rule.threshold}
    return row


def _filters(job: Job, outcomes: Sequence[Outcome]) -> dict[str, pd.DataFrame]:
    frontend = networks.frontend(job.config)
    if not (isinstance(frontend, Adaptive) and frontend.learn):
        return {}
    first, banks = pd.DataFrame(frontend.first()._asdict()).add_prefix("first_"), {}
    for outcome in outcomes:
        bank: Any = frontend.apply({"params": outcome.frontend_params}, method="filters")
        last = pd.DataFrame(jax.device_get(bank._asdict()))
        banks[outcome.seed, job.folds[outcome.fold].name] = first.join(last)
    return {"filters": pd.concat(banks, names=["seed", "fold", "band"]).reset_index()}


def _history(job: Job, outcome: Outcome) -> pd.DataFrame:
    epochs = range(1, len(outcome.history) + 1)
    index = pd.MultiIndex.from_product(
        [[outcome.seed], [job.folds[outcome.fold].name], epochs, SIDES],
        names=["seed", "fold", "epoch", "side"],
    )
    table = pd.DataFrame(outcome.history.reshape(-1, 2), index, ["loss", "accuracy"])
    return table.dropna(how="all").reset_index()
