"""From logits to probabilities that mean what they say, and thresholds, from held-out clips."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float
from scipy import optimize
from sklearn.metrics import precision_recall_curve

from jaxaudio.tasks import Scores, Task, Truth

Weights = Float[np.ndarray, " clips"]
DEFAULT_THRESHOLD = 0.5
_LEAST_SCALE = 1e-3


class Calibration(NamedTuple):
    """One scale for all of a network's logits, and a bias for each class."""

    scale: float
    biases: Float[np.ndarray, " classes"]

    def __call__(self, logits: Scores) -> Scores:
        return self.scale * logits + self.biases


def fit(task: Task, logits: Scores, truth: Truth, weights: Weights) -> Calibration:
    """Returns the likeliest calibration, with a standard normal prior on the biases.

    With no clips, it changes nothing.
    """
    targets, classes = task.cautious(truth), truth.shape[1]

    def cost(numbers: np.ndarray) -> tuple[float, np.ndarray]:
        tried = Calibration(float(numbers[0]), numbers[1:])
        errors = weights[:, None] * (task.chances(tried(logits)) - targets)
        slopes = np.append((errors * logits).sum(), errors.sum(axis=0) + tried.biases)
        prior = tried.biases @ tried.biases / 2
        return float(weights @ task.surprise(tried(logits), targets) + prior), slopes

    start = np.append(1.0, np.zeros(classes))
    bounds = [(_LEAST_SCALE, None)] + [(None, None)] * classes
    best = optimize.minimize(cost, start, jac=True, method="L-BFGS-B", bounds=bounds).x
    return Calibration(float(best[0]), best[1:])


def threshold(
    scores: Float[np.ndarray, " clips"], truth: Bool[np.ndarray, " clips"], weights: Weights
) -> float:
    """Returns the value midway between the two scores where F1 is greatest."""
    if truth.all() or not truth.any():
        return DEFAULT_THRESHOLD
    precision, recall, cuts = precision_recall_curve(truth, scores, sample_weight=weights)
    f1 = 2 * precision * recall / np.maximum(precision + recall, 1e-12)
    cut = cuts[f1[:-1].argmax()]
    return float(cut + scores.max(where=scores < cut, initial=0)) / 2
