"""What a run found, in the numbers and sentences that the page and the terminal share."""

import dataclasses
import math
from collections.abc import Collection

import numpy as np
import pandas as pd

from jaxaudio import stats
from jaxaudio.data.labels import BACKGROUND
from jaxaudio.report import advice
from jaxaudio.run.optimizers import EXACT
from jaxaudio.run.tables import collapsed
from jaxaudio.storage.runs import Run

NAMES = {
    "accuracy": "Accuracy",
    "macro_f1": "Macro-F1",
    "average_precision": "Mean average precision",
}
_MOST_NAMED = 6
_MOSTLY = 0.9


@dataclasses.dataclass(frozen=True)
class Summary:
    """A run's findings.

    Attributes:
        predictions: Those that count: of the seeds that diverged on no fold.
        scores: Empty if no seed counts.
        baselines: Each one's accuracy, and the paired test of the network's lead over it.
        precisions: Each class's average precision, if clips can have several.
        warnings: Why the scores may not mean what they seem to.
    """

    setting: str
    predictions: pd.DataFrame
    scores: dict[str, stats.Estimate]
    baselines: pd.DataFrame
    precisions: pd.Series | None
    notes: list[str]
    warnings: list[str]


def summarize(run: Run) -> Summary:
    diverged = run.results[run.results.accuracy.isna()]
    # A seed with a fold missing was tested on other clips than the rest.
    counted = run.grouped_predictions[~run.predictions.seed.isin(diverged.seed)]
    scores, baselines, precisions = {}, pd.DataFrame(), None
    if len(counted):
        is_random = run.manifest["config"]["train"].get("optimizer") != EXACT
        scores = stats.estimate(counted, is_random=is_random)
        baselines = _baselines(run, counted, is_random)
    if scores and run.sounds:
        mean, precisions = _average_precision(run, counted.seed.unique(), is_random)
        scores = {"average_precision": mean, "accuracy": scores["accuracy"]}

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
    if scores and (baselines.p.iloc[0] >= stats.LEVEL or baselines.difference.iloc[0] <= 0):
        warnings.append("This run is not clearly better than always answering the commonest class.")
    if scores and baselines.accuracy.iloc[0] > _MOSTLY and counted.label.mode()[0] == BACKGROUND:
        warnings.append(
            "Nearly all of this audio is background, so accuracy says little. Look at each class's "
            "precision and recall in the report."
        )

    data = run.manifest["config"]["data"]
    unit = "windows" if data.get("hop_seconds") else "clips"
    setting = (
        f"{len(run.data)} {unit} of {data['clip_seconds']:.3g} s at {data['sample_rate']} Hz, in "
        f"{len(run.manifest['classes'])} classes and {run.data.group.nunique()} groups"
    )
    return Summary(setting, counted, scores, baselines, precisions, _notes(run), warnings)


def _baselines(run: Run, counted: pd.DataFrame, is_random: bool) -> pd.DataFrame:
    rivals = {"Always the commonest class": counted.assign(predicted=counted.label.mode()[0])}
    if run.baselines is not None:
        said = run.baselines.set_index("clip").predicted[counted["clip"]].to_numpy()
        rivals["MFCCs and a classical classifier"] = counted.assign(predicted=said)
    pairs = [("", name) for name in rivals]
    table = stats.compare({"": counted, **rivals}, pairs, is_random=is_random)
    ahead = np.where(table.difference > 0, "better", "worse")
    return table.set_index("b").assign(
        accuracy=[(own.label == own.predicted).mean() for own in rivals.values()],
        verdict=np.where(table.p < stats.LEVEL, ahead, "not clearly different"),
        advice=[advice.sentence(row) * (row.p >= stats.LEVEL) for row in table.itertuples()],
    )


def _average_precision(
    run: Run, seeds: np.ndarray, is_random: bool
) -> tuple[stats.Estimate, pd.Series]:
    tested, groups = [run.clips(name, "test") for name in run.manifest["folds"]], run.data.group
    networks = {
        (seed, place): (run.truth[clips], run.scores[seed, place], groups.to_numpy()[clips])
        for seed in seeds
        for place, clips in enumerate(tested)
    }
    mean, by_class = stats.mean_average_precision(networks, is_random=is_random)
    return mean, pd.Series(by_class, run.manifest["classes"])


def _notes(run: Run) -> list[str]:
    notes, spans = run.manifest["notes"], run.results.get("smoothing_s", pd.Series([0.0]))
    hop_s = run.manifest["config"]["data"].get("hop_seconds")
    if hop_s and spans.median() >= 2 * hop_s:  # A shorter span holds only one window.
        return [*notes, f"Scores are smoothed over {spans.median():g} s along each recording."]
    return notes


def interval(score: stats.Estimate) -> str:
    if math.isnan(score.low):
        return "no interval, as only one group or fold was tested"
    return f"95% interval {score.low:.3f} to {score.high:.3f}"


def text(run: Run, summary: Summary, said: Collection[str] = ()) -> str:
    """Returns a few lines for the terminal."""
    lines = [f"{run.manifest['data']}: {summary.setting}.", f"Split: {run.manifest['split_rule']}."]
    for metric, score in summary.scores.items():
        lines.append(f"{NAMES[metric]}: {score.mean:.3f} ({interval(score)})")
    if summary.scores and run.results.seed.nunique() > 1:
        seeds = summary.scores["accuracy"].by_seed
        lines.append(f"Seeds: {len(seeds)}, with accuracy {seeds.min():.3f} to {seeds.max():.3f}.")
    for row in summary.baselines.itertuples():
        test = "too few groups for a test" if math.isnan(row.p) else f"p = {row.p:.2g}"
        lines.append(
            f"{row.Index}: {row.accuracy:.3f}. The network is {row.verdict} "
            f"({row.difference:+.3f}, {test}). {row.advice}".strip()
        )
    lines += [f"Note: {note}" for note in summary.notes if note not in said]
    return "\n".join(lines + [f"Warning: {warning}" for warning in summary.warnings])


def columns(table: pd.DataFrame) -> str:
    """Returns a table for the terminal."""
    return table.reset_index().to_string(index=False, float_format="{:.3f}".format, na_rep="-")


def _named(replicas: pd.DataFrame) -> str:
    names = [f"seed {row.seed} on fold {row.fold}" for row in replicas[:_MOST_NAMED].itertuples()]
    return ", ".join(names + ["and more"] * (len(replicas) > _MOST_NAMED))
