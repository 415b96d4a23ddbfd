"""Fills in the templates of `report.html`."""

from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn.metrics import confusion_matrix, precision_recall_fscore_support

from jaxaudio.report import answer, detector, media, plots, summary
from jaxaudio.report.templates import render
from jaxaudio.run.config import flatten
from jaxaudio.run.tables import rank_mistakes
from jaxaudio.stats import LEVEL
from jaxaudio.storage import detectors, runs
from jaxaudio.storage.runs import Run
from jaxaudio.storage.studies import Findings


def run(workdir: Path, said: Collection[str] = ()) -> tuple[str, str]:
    """Returns a run's page, and a text for the terminal without the notes that were `said`."""
    stored = runs.read(workdir) if runs.holds_classifier(workdir) else None
    found = detectors.read(workdir)
    manifest = (stored or found).manifest  # type: ignore[union-attr]
    context: dict[str, Any] = {"summary": None, "detector": None}
    texts = []
    if stored:
        own = summary.summarize(stored)
        context |= _of_classifier(stored, own)
        texts.append(summary.text(stored, own, said))
    if found:
        detected = detector.summarize(found)
        context["detector"] = detector.context(found, detected)
        texts.insert(0 if found.about["leads"] else 1, detector.text(found, detected, said))
    config = flatten(manifest["config"])
    html = render("run", title=manifest["data"], manifest=manifest, config=config, **context)
    return html, "\n\n".join(texts)


def _of_classifier(run: Run, found: summary.Summary) -> dict[str, Any]:
    by_fold = run.results.pivot(index="seed", columns="fold", values="accuracy")
    return {
        "summary": found,
        "names": summary.NAMES,
        "interval": summary.interval,
        "filters": None if run.filters is None else media.filters(run.filters),
        "by_fold": by_fold[run.manifest["folds"]],
        **(_findings(run, found.predictions) if found.scores else {}),
    }


def studies(found: Sequence[Findings]) -> str:
    def plot(*args: Any) -> str:
        return media.uri("image/svg+xml", plots.draw(*args))

    title = found[0].manifest["data"]
    return render(
        "study", title=title, studies=found, answer=answer, plot=plot, flatten=flatten, level=LEVEL
    )


def _findings(run: Run, predictions: pd.DataFrame) -> dict[str, Any]:
    classes, seeds = run.manifest["classes"], predictions.seed.unique()
    truth, confusion = run.truth[predictions["clip"]], None
    if run.sounds:
        said = np.concatenate([_said(run, *key) for key in sorted(run.scores) if key[0] in seeds])
    else:
        said = predictions.predicted.to_numpy(str)[:, None] == np.array(classes)
        confusion = confusion_matrix(
            truth.argmax(1), said.argmax(1), labels=range(len(classes)), normalize="true"
        ).tolist()
    scores = precision_recall_fscore_support(truth, said, average=None, zero_division=np.nan)
    by_class = pd.DataFrame(np.transpose(scores), classes, ["precision", "recall", "f1", "clips"])
    history = run.history[run.history.seed.isin(seeds)]
    worst = rank_mistakes(run.predictions).index.intersection(list(run.mistakes), sort=False)
    return {
        "curves": media.learning_curves(history) if history.epoch.max() > 1 else None,
        "confusion": confusion,
        "by_class": by_class.assign(clips=by_class.clips // len(seeds)),
        "mistakes": [_mistake(run, clip) for clip in worst],
    }


def _said(run: Run, seed: int, place: int) -> np.ndarray:
    """Returns which of several labels a network gave each of its test clips."""
    chances, rules = expit(run.scores[seed, place]), run.decisions
    if rules is None:
        return chances > 0.5
    own = rules[(rules.seed == seed) & (rules.fold == run.manifest["folds"][place])]
    return chances >= own.threshold.to_numpy()


def _mistake(run: Run, clip: int) -> dict[str, Any]:
    wave, rate = run.mistakes[clip], run.manifest["config"]["data"]["sample_rate"]
    return {
        "clip": run.data.iloc[clip],
        "answers": run.predictions.predicted[run.predictions["clip"] == clip].value_counts(),
        "spectrogram": media.spectrogram(wave, rate),
        "sounds": media.sounds(wave, rate),
    }
