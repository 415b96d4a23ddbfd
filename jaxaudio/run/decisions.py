"""From a network's scores for consecutive windows to labels, by a rule chosen on validation."""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int
from scipy import ndimage

# Nearest to a half first, since the first of equally good rules is taken.
_THRESHOLDS = sorted((np.arange(1, 50) / 50).tolist(), key=lambda threshold: abs(threshold - 0.5))


class Windows(NamedTuple):
    """Class probabilities, in the order of time within each recording."""

    probabilities: Float[np.ndarray, "windows classes"]
    recordings: Int[np.ndarray, " windows"]
    background: int


class Rule(NamedTuple):
    """A window has an event if the median chance of one over `span` windows reaches `threshold`."""

    span: int
    threshold: float


def decide(windows: Windows, rule: Rule) -> Int[np.ndarray, " windows"]:
    """Returns each window's class: the likeliest event, or else the background."""
    return _labels(windows, _smoothed(windows, rule.span) >= rule.threshold)


def choose(windows: Windows, labels: Int[np.ndarray, " windows"], spans: Sequence[int]) -> Rule:
    """Returns the rule with the fewest errors.

    With no windows, that is the first span and a threshold of 0.5.
    """
    smoothed = {span: _smoothed(windows, span) for span in spans}
    return min(
        (Rule(span, threshold) for threshold, span in itertools.product(_THRESHOLDS, spans)),
        key=lambda rule: (_labels(windows, smoothed[rule.span] >= rule.threshold) != labels).sum(),
    )


def _smoothed(windows: Windows, span: int) -> Float[np.ndarray, " windows"]:
    chances = 1 - windows.probabilities[:, windows.background]
    parts = np.split(chances, np.flatnonzero(np.diff(windows.recordings)) + 1)
    return np.concatenate([ndimage.median_filter(part, span, mode="nearest") for part in parts])


def _labels(windows: Windows, has_event: np.ndarray) -> Int[np.ndarray, " windows"]:
    events = np.arange(windows.probabilities.shape[1]) != windows.background
    likeliest = np.where(events, windows.probabilities, -1).argmax(axis=1)
    return np.where(has_event, likeliest, windows.background)
