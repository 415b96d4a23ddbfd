"""Turns what the replicas learned into the run folder's tables."""

from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
import pandas as pd
from sklearn.metrics import accuracy_score, f1_score

from jaxaudio import stats
from jaxaudio.data import dataset
from jaxaudio.frontends.adaptive import Adaptive
from jaxaudio.run import decisions, networks
from jaxaudio.run.job import Job
from jaxaudio.run.judging import Judged, Outcome
from jaxaudio.train.trainer import SIDES

_MISTAKES = 12  # So many are kept for the report to play.
_MISTAKE_SECONDS = 10
_MISTAKE_SAMPLES = 480_000
_PREDICTION_COLUMNS = ["seed", "fold", "path", "label", "predicted", "confidence", "clip"]


def make(
    job: Job, outcomes: Sequence[Outcome], judged: Sequence[Judged | None]
) -> dict[str, pd.DataFrame]:
    """Returns the tables by their names. A network that diverged is judged None."""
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
    results, predictions, rules = [], [], []
    for outcome, own in zip(outcomes, judged, strict=True):
        network = {"seed": outcome.seed, "fold": job.folds[outcome.fold].name}
        row = network | {"accuracy": np.nan, "macro_f1": np.nan}
        results.append(row | {"train_seconds": round(outcome.seconds, 3)})
        if own:
            predictions.append(_predictions(job, outcome, own))
            results[-1] |= _scores(job, outcome, own, predictions[-1])
            rule = decisions.as_table(own.calibration, own.decision)
            rules.append(pd.DataFrame(network, rule.index).join(rule))
    no_predictions = [pd.DataFrame(columns=_PREDICTION_COLUMNS)]
    return {
        "data": clips[columns].reset_index(names="clip"),
        "splits": pd.concat(sides),
        "history": pd.concat(_history(job, outcome) for outcome in outcomes),
        "predictions": pd.concat(predictions or no_predictions, ignore_index=True),
        "results": pd.DataFrame(results),
        **({"decisions": pd.concat(rules)} if rules else {}),
        **_filters(job, outcomes),
    }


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
    examples = job.examples
    loudest = pd.Series(examples.shares).groupby(examples.owners).idxmax()
    return {int(clip): dataset.loudest(examples.waves[loudest[clip]], most) for clip in worst}


def _predictions(job: Job, outcome: Outcome, judged: Judged) -> pd.DataFrame:
    fold, task = job.folds[outcome.fold], job.lesson.task
    chances = task.chances(judged.test_logits)
    columns = [
        outcome.seed,
        fold.name,
        job.clips.path.to_numpy()[fold.test],
        job.clips.label.to_numpy()[fold.test],
        judged.decision.labels(chances),
        task.confidence(chances, judged.decision.said(chances)),
        fold.test,
    ]
    return pd.DataFrame(dict(zip(_PREDICTION_COLUMNS, columns, strict=True)))


def _scores(
    job: Job, outcome: Outcome, judged: Judged, predictions: pd.DataFrame
) -> dict[str, float]:
    fold, task, decision = job.folds[outcome.fold], job.lesson.task, judged.decision
    pair = predictions.label, predictions.predicted
    row = {"accuracy": accuracy_score(*pair), "macro_f1": f1_score(*pair, average="macro")}
    if task.several:
        truth, said = job.truth[fold.test], decision.said(task.chances(judged.test_logits))
        row["macro_f1"] = f1_score(truth, said, average="macro", zero_division=np.nan)
        precisions = stats.average_precision(truth, judged.test_logits)
        row["average_precision"] = pd.Series(precisions).mean()
    if job.examples.hop_s and decision.gated:
        row["smoothing_s"] = decision.span(job.examples.hop_s) * job.examples.hop_s
        row["threshold"] = decision.thresholds.mean(where=np.isfinite(decision.thresholds))
    if len(fold.validation):
        answers = decision.labels(task.chances(judged.validation_logits))
        row["validation"] = accuracy_score(job.clips.label.to_numpy()[fold.validation], answers)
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
