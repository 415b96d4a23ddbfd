"""What a detector's folds found, in the numbers and sentences that the page and terminal share."""

import dataclasses
import operator
from collections.abc import Collection
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from jaxaudio import stats
from jaxaudio.detection import intervals, judging, scoring
from jaxaudio.detection.trial import TEMPLATES
from jaxaudio.report import media
from jaxaudio.storage.detectors import DetectorRun

NAMES = {
    "precision": "Event precision",
    "recall": "Event recall",
    "f1": "Event F1",
    "false_per_hour": "False detections an hour",
}
_PRECISIONS = (0.8, 0.9, 0.95)
_LOUDNESS_BINS = 4
_FEW_CALLS = 20


@dataclasses.dataclass(frozen=True)
class Summary:
    """A detector's findings. Its tables have only what was tested.

    Attributes:
        scores: By the keys of `NAMES`, like those of `templates`.
        warnings: Why the scores may not mean what they seem to.
    """

    setting: str
    events: pd.DataFrame
    marks: pd.DataFrame
    scores: dict[str, stats.Estimate]
    templates: dict[str, stats.Estimate]
    notes: list[str]
    warnings: list[str]


def summarize(run: DetectorRun) -> Summary:
    stretches, about, grid = run.stretches[run.stretches.is_tested], run.about, run.about["grid"]
    events, marks = (own[own.stretch.isin(stretches.stretch)] for own in (run.events, run.marks))
    scores, templates = (
        intervals.estimate(
            events[is_own(events.seed, TEMPLATES)],
            marks[is_own(marks.seed, TEMPLATES)],
            stretches,
            about["calls"],
        )
        for is_own in (operator.ne, operator.eq)
    )
    count, unit = len(about["classes"]), "marks" if about["has_marks"] else "clips"
    setting = (
        f"a detector of {count} {'class' if count == 1 else 'classes'} from {about['calls']} "
        f"{unit}, that listens from {grid['low_hz']:g} to {grid['sample_rate'] / 2:g} Hz"
    )
    warnings = _warnings(run, stretches)
    if scores["f1"].mean < templates["f1"].mean:
        warnings.append("Template matching scored a higher F1 on these data.")
    events, marks = (own[own.seed != TEMPLATES] for own in (events, marks))
    return Summary(setting, events, marks, scores, templates, about["notes"], warnings)


def _warnings(run: DetectorRun, stretches: pd.DataFrame) -> list[str]:
    said = []
    if (stretches.stretch < 0).any():
        where = "held-out" if run.about["leads"] else "imaginary"
        said.append(
            f"For classes that have only clips, this is a simulation: held-out calls in {where} "
            "backgrounds, among imaginary animals. To know the field's figures, annotate a few "
            "recordings and run jaxaudio evaluate."
        )
    if run.about["calls"] < _FEW_CALLS:
        said.append(f"Only {run.about['calls']} calls were given, so these figures are rough.")
    if untested := sorted({*run.about["classes"]} - {*run.marks.label}):
        said.append(
            f"These figures leave out {', '.join(untested)}. All the calls of each lie in one "
            "fold, so none could be both learned and tested. Add calls from other recordings."
        )
    if len(partly := run.thresholds.label[run.thresholds.partly]):
        said.append(
            f"These seem to be marked only in part: {', '.join(partly)}. Unmarked sounds like them "
            "were neither taught as background nor counted as false, so "
            "the precision may be too high."
        )
    return said


def figure(name: str, score: stats.Estimate) -> tuple[str, str]:
    """Returns a score and its interval, in words."""
    form = "{:.1f}" if name == "false_per_hour" else "{:.3f}"
    mean, low, high = ("n/a" if np.isnan(x) else form.format(x) for x in score[:3])
    return mean, "no interval" if np.isnan(score.low) else f"95% interval {low} to {high}"


def lines(scores: dict[str, stats.Estimate]) -> list[str]:
    return ["{}: {} ({})".format(NAMES[name], *figure(name, own)) for name, own in scores.items()]


def text(run: DetectorRun, summary: Summary, said: Collection[str] = ()) -> str:
    """Returns a few lines for the terminal."""
    theirs = {name: figure(name, own)[0] for name, own in summary.templates.items()}
    return "\n".join(
        [
            f"{run.manifest['data']}: {summary.setting}.",
            f"Split: {run.about['split_rule']}.",
            *lines(summary.scores),
            "Template matching: precision {precision}, recall {recall}, F1 {f1}, and "
            "{false_per_hour} false an hour.".format(**theirs),
            *(f"Note: {note}" for note in summary.notes if note not in said),
            *(f"Warning: {warning}" for warning in summary.warnings),
        ]
    )


def context(run: DetectorRun, summary: Summary) -> dict[str, Any]:
    """Returns what the page's section on the detector shows."""
    classes, seeds = run.about["classes"], max(summary.marks.seed.nunique(), 1)
    by_class = scoring.rates(
        scoring.counted(summary.events, summary.marks, ["label"]).reindex(classes)
    )
    by_class = by_class.assign(
        marked=by_class.marked.fillna(0) // seeds, threshold=run.thresholds.threshold.to_numpy()
    )
    for_precision = {
        p: judging.final_thresholds(run.events, run.marks, classes, p) for p in _PRECISIONS
    }
    return {
        "run": run,
        "summary": summary,
        "names": NAMES,
        "figure": figure,
        "plots": _plots(run, summary) if len(summary.marks) else None,
        "by_class": by_class,
        "for_precision": pd.DataFrame(for_precision, classes),
        "errors": {kind: _examples(run, kind) for kind in ("missed", "false")},
    }


def _plots(run: DetectorRun, summary: Summary) -> str:
    picture = Figure((9, 3.4), layout="constrained")
    left, right = picture.subplots(1, 2)
    seeds, marks = summary.marks.seed.nunique(), summary.marks
    theirs = run.events[(run.events.seed == TEMPLATES) & run.events.threshold.notna()]
    for name, events, count, scores, colour in [
        ("Template matching", theirs, len(marks) // seeds, summary.templates, "#999999"),
        ("Detector", summary.events, len(marks), summary.scores, "#0072b2"),
    ]:
        curve = scoring.curve(events, count)
        left.plot(curve.recall, curve.precision, color=colour, label=name)
        left.plot(scores["recall"].mean, scores["precision"].mean, "o", color=colour)
    left.set(xlabel="Recall", ylabel="Precision", xlim=(0, 1.02), ylim=(0, 1.02))
    left.legend(frameon=False, loc="lower left")

    bins = np.ceil(marks.loudness_db.rank(pct=True) * _LOUDNESS_BINS)
    by_loudness = marks.assign(is_found=marks.score >= marks.threshold).groupby(bins)
    right.plot(by_loudness.loudness_db.median(), by_loudness.is_found.mean(), "o-", color="#0072b2")
    right.set(
        xlabel="The call's peak, in dB above its surroundings", ylabel="Recall", ylim=(0, 1.02)
    )
    for axes in (left, right):
        axes.spines[["top", "right"]].set_visible(False)
    return media.picture(picture, "png")


def _examples(run: DetectorRun, kind: str) -> list[dict[str, Any]]:
    rows = run.errors.join(run.stretches.set_index("stretch")[["path", "first_s"]], on="stretch")
    rate, examples = run.about["grid"]["sample_rate"], []
    for row in rows[rows.kind == kind].itertuples():
        wave, marked = (
            run.sounds[str(row.Index)],
            (row.start_s - row.from_s, row.end_s - row.from_s),
        )
        place = f"{row.path}, from {row.first_s + row.start_s:.3f} s"
        examples.append(
            {
                "spectrogram": media.spectrogram(wave, rate, marked),
                "sounds": media.sounds(wave, rate),
                "place": place if row.stretch >= 0 else "Simulated",
                "caption": f"{row.label}, score {row.score:.3f}",
            }
        )
    return examples
