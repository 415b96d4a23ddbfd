"""The one rule from logits to labels, which results, studies, `evaluate` and `predict` all use."""

import dataclasses
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import scipy  # It loads its parts when they are first used.
from jaxtyping import Float, Int

from jaxaudio.data import labels
from jaxaudio.data.examples import Examples
from jaxaudio.data.labels import BACKGROUND
from jaxaudio.tasks import ByMember, Pieces, Scores, Task, Truth

_SCALES = ["scale", "ear_scale"]


class Calibration(NamedTuple):
    """A scale for the logits of each member, which are added up, and a bias for each class.

    A network is one member. The ear's linear model, if it is joined in, is a second.
    """

    scales: Float[np.ndarray, "*networks members"]
    biases: Float[np.ndarray, "*networks classes"]

    def __call__(self, logits: ByMember) -> Scores:
        return (self.scales[:, None] * logits).sum(axis=1) + self.biases


@dataclasses.dataclass(frozen=True)
class Decision:
    """How calibrated logits become labels.

    Attributes:
        thresholds: Each class's least chance for a detection. Nothing reaches the background's.
        gated: Whether a class must reach its threshold to be a label, too. If none does, the label
            is the background. Without this, it is simply the likeliest class.
        smoothing_s: Consecutive windows get their median logits over so long.
        may_abstain: Whether a detector may scale down a row's chances, which makes it background.
    """

    task: Task
    classes: list[str]
    thresholds: Float[np.ndarray, " classes"]
    gated: bool
    smoothing_s: float = 0.0
    may_abstain: bool = False

    @property
    def names(self) -> list[str]:
        """Every answer that it can give: the classes, and then any background that they lack."""
        is_added = self.task.several or (self.may_abstain and BACKGROUND not in self.classes)
        return self.classes + ([BACKGROUND] if is_added else [])

    def with_threshold(self, threshold: float | None) -> "Decision":
        """Returns the decision with one threshold for all classes, if one is given."""
        if threshold is None:
            return self
        same = np.where(np.isfinite(self.thresholds), threshold, np.inf)
        return dataclasses.replace(self, thresholds=same)

    def span(self, hop_s: float) -> int:
        """Returns the odd number of windows that a median is taken over."""
        return 1 + 2 * int(self.smoothing_s / hop_s / 2)

    def smoothed(self, logits: Scores, hop_s: float) -> Scores:
        """Returns the medians of one recording's consecutive windows."""
        if (span := self.span(hop_s)) == 1:
            return logits
        return scipy.ndimage.median_filter(self.task.normalized(logits), (span, 1), mode="nearest")

    def of_windows(
        self, logits: Scores, examples: Examples, clips: Int[np.ndarray, " clips"]
    ) -> Scores:
        """Returns these clips' logits, smoothed along each recording if they are its windows."""
        if examples.hop_s is None or not len(clips):
            return logits
        tracks = examples.corpus.clips[["file_digest", "channel"]].iloc[clips]
        firsts = np.flatnonzero(tracks.ne(tracks.shift()).any(axis=1))
        parts = np.split(logits, firsts[1:])
        return np.concatenate([self.smoothed(part, examples.hop_s) for part in parts])

    def of_clips(
        self, logits: Pieces, examples: Examples, clips: Int[np.ndarray, " clips"]
    ) -> Scores:
        """Returns these clips' logits, given those of all their waves."""
        rows = examples.of(clips)
        united = self.task.unite(logits, examples.owners[rows], examples.shares[rows])
        return self.of_windows(united, examples, clips)

    def best(
        self, chances: Scores
    ) -> tuple[Int[np.ndarray, " clips"], Float[np.ndarray, " clips"]]:
        """Returns the place in `names` of each row's best answer, and its score."""
        if not self.gated:
            places, scores, of_nothing = (
                chances.argmax(axis=1),
                chances.max(axis=1),
                1 - chances.sum(axis=1),
            )
            if self.may_abstain:
                is_nothing = of_nothing > 0.5
                places[is_nothing], scores[is_nothing] = (
                    self.names.index(BACKGROUND),
                    of_nothing[is_nothing],
                )
            return places, scores
        reached = np.where(chances >= self.thresholds, chances, -1)
        is_event = reached.max(axis=1) >= 0
        of_nothing = 1 - chances.max(axis=1, where=np.isfinite(self.thresholds), initial=0)
        return (
            np.where(is_event, reached.argmax(axis=1), self.names.index(BACKGROUND)),
            np.where(is_event, reached.max(axis=1), of_nothing),
        )

    def said(self, chances: Scores) -> Truth:
        """Returns which classes each row is labelled with."""
        if self.task.several:
            return chances >= self.thresholds
        return np.eye(len(self.classes), dtype=bool)[self.best(chances)[0]]

    def labels(self, chances: Scores) -> list[str]:
        classes = np.array(self.classes)
        return [labels.name(classes[row].tolist()) for row in self.said(chances)]


def joined(each: Sequence[Decision]) -> Decision:
    """Returns the decision of several networks that answer together."""
    thresholds = np.mean([own.thresholds for own in each], axis=0)
    smoothing_s = np.quantile([own.smoothing_s for own in each], 0.5, method="lower")
    return dataclasses.replace(each[0], thresholds=thresholds, smoothing_s=float(smoothing_s))


def as_table(calibration: Calibration, decision: Decision) -> pd.DataFrame:
    """Returns what a run stores of one network's rule: a row for each class."""
    columns: dict[str, Any] = {
        "label": decision.classes,
        **dict(zip(_SCALES, calibration.scales, strict=False)),
    }
    columns |= {"bias": calibration.biases, "threshold": decision.thresholds}
    return pd.DataFrame(columns | {"gated": decision.gated, "smoothing_s": decision.smoothing_s})


def from_table(rows: pd.DataFrame, task: Task) -> tuple[Calibration, Decision]:
    first, thresholds = rows.iloc[0], rows.threshold.to_numpy(float)
    return (
        Calibration(first.filter(_SCALES).to_numpy(float), rows.bias.to_numpy(float)),
        Decision(task, [*rows.label], thresholds, bool(first.gated), float(first.smoothing_s)),
    )
