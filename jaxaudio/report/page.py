"""Fills in the template of `report.html`."""

from typing import Any

import jinja2
import numpy as np
import pandas as pd
from sklearn.metrics import confusion_matrix, precision_recall_fscore_support

from jaxaudio.config import flatten
from jaxaudio.report import media
from jaxaudio.report.summary import NAMES, Summary, interval
from jaxaudio.train.folder import Run
from jaxaudio.train.tables import rank_mistakes

_ULTRASONIC_RATE = 96_000  # Above this, people record what they cannot hear.


def render(run: Run, summary: Summary) -> str:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("jaxaudio", "report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters["score"] = lambda value: "n/a" if np.isnan(value) else f"{value:.3f}"
    by_fold = run.results.pivot(index="seed", columns="fold", values="accuracy")
    return templates.get_template("run.html.jinja").render(
        manifest=run.manifest,
        config=flatten(run.manifest["config"]),
        summary=summary,
        names=NAMES,
        interval=interval,
        by_fold=by_fold[run.manifest["folds"]],
        **(_findings(run, summary.predictions) if summary.scores else {}),
    )


def _findings(run: Run, predictions: pd.DataFrame) -> dict[str, Any]:
    classes, seeds = run.manifest["classes"], predictions.seed.unique()
    pair = predictions.label, predictions.predicted
    scores = precision_recall_fscore_support(*pair, labels=classes, zero_division=np.nan)
    by_class = pd.DataFrame(np.transpose(scores), classes, ["precision", "recall", "f1", "clips"])
    worst = rank_mistakes(run.predictions).index.intersection(list(run.mistakes), sort=False)
    return {
        "curves": media.learning_curves(run.history[run.history.seed.isin(seeds)]),
        "confusion": confusion_matrix(*pair, labels=classes, normalize="true").tolist(),
        "by_class": by_class.assign(clips=by_class.clips // len(seeds)),
        "mistakes": [_mistake(run, clip) for clip in worst],
    }


def _mistake(run: Run, clip: int) -> dict[str, Any]:
    wave, rate = run.mistakes[clip], run.manifest["config"]["data"]["sample_rate"]
    slowdowns = (1, 10) if rate > _ULTRASONIC_RATE else (1,)
    return {
        "clip": run.data.iloc[clip],
        "answers": run.predictions.predicted[run.predictions["clip"] == clip].value_counts(),
        "spectrogram": media.spectrogram(wave, rate),
        "sounds": {slowdown: media.sound(wave, rate / slowdown) for slowdown in slowdowns},
    }
