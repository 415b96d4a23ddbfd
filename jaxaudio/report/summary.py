"""What a run found, in the numbers and sentences that the page and the terminal share."""

import dataclasses
import math

import pandas as pd

from jaxaudio.studies import statistics
from jaxaudio.train.folder import Run
from jaxaudio.train.tables import collapsed

NAMES = {"accuracy": "Accuracy", "macro_f1": "Macro-F1"}
_MOST_NAMED = 6


@dataclasses.dataclass(frozen=True)
class Summary:
    """A run's findings.

    Attributes:
        predictions: Those that count: of the seeds that diverged on no fold.
        scores: Empty if no seed counts.
        majority: The accuracy of always answering the commonest held-out class.
        warnings: Why the scores may not mean what they seem to.
    """

    setting: str
    predictions: pd.DataFrame
    scores: dict[str, statistics.Estimate]
    majority: float
    notes: list[str]
    warnings: list[str]


def summarize(run: Run) -> Summary:
    diverged = run.results[run.results.accuracy.isna()]
    # A seed with a fold missing was tested on other clips than the rest.
    counted = run.predictions[~run.predictions.seed.isin(diverged.seed)]
    groups = run.data.group.to_numpy()[counted["clip"].to_numpy(int)]
    scores = statistics.estimate(counted.assign(group=groups)) if len(counted) else {}
    majority = float(counted.label.value_counts(normalize=True).max())

    warnings = []
    if len(diverged):
        fate = "Their seeds are left out of every score" if scores else "No seed is left to score"
        warnings.append(
            f"{len(diverged)} of {len(run.results)} networks diverged ({_named(diverged)}). "
            f"{fate}. Lower config.train.learning_rate."
        )
    if len(stuck := collapsed(counted)):
        warnings.append(
            f"{len(stuck)} of {len(run.results)} networks gave every clip the same label "
            f"({_named(stuck)}). They count in the scores."
        )
    if scores and scores["accuracy"].low <= majority:
        warnings.append("This run is not clearly better than always answering the commonest class.")

    data = run.manifest["config"]["data"]
    setting = (
        f"{len(run.data)} clips of {data['clip_seconds']:.3g} s at {data['sample_rate']} Hz, in "
        f"{len(run.manifest['classes'])} classes and {run.data.group.nunique()} groups"
    )
    return Summary(setting, counted, scores, majority, _notes(run), warnings)


def _notes(run: Run) -> list[str]:
    if "threshold" not in run.results:
        return run.manifest["notes"]
    low, high = run.results.min(numeric_only=True), run.results.max(numeric_only=True)
    how = "chose on its validation clips" if "validation" in {*run.splits.side} else "has"
    return [
        *run.manifest["notes"],
        f"Each network {how} a median filter of {low.smoothing_s:g} to {high.smoothing_s:g} s, "
        f"and a threshold of {low.threshold:g} to {high.threshold:g}.",
    ]


def interval(score: statistics.Estimate) -> str:
    if math.isnan(score.low):
        return "no interval, as only one group was tested"
    return f"95% interval {score.low:.3f} to {score.high:.3f}"


def text(run: Run, summary: Summary) -> str:
    """A few lines for the terminal."""
    lines = [f"{run.manifest['data']}: {summary.setting}.", f"Split: {run.manifest['split_rule']}."]
    for metric, score in summary.scores.items():
        lines.append(f"{NAMES[metric]}: {score.mean:.3f} ({interval(score)})")
    if summary.scores:
        seeds = summary.scores["accuracy"].by_seed
        lines.append(
            f"Seeds: {len(seeds)}, with accuracy {seeds.min():.3f} to {seeds.max():.3f}. Always "
            f"answering the commonest class scores {summary.majority:.3f}."
        )
    lines += [f"Note: {note}" for note in summary.notes]
    return "\n".join(lines + [f"Warning: {warning}" for warning in summary.warnings])


def _named(replicas: pd.DataFrame) -> str:
    names = [f"seed {row.seed} on fold {row.fold}" for row in replicas[:_MOST_NAMED].itertuples()]
    return ", ".join(names + ["and more"] * (len(replicas) > _MOST_NAMED))
