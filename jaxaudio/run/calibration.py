"""From logits to probabilities that mean what they say, and thresholds, from held-out clips."""

import numpy as np
from jaxtyping import Bool, Float
from scipy import optimize
from sklearn.metrics import precision_recall_curve

from jaxaudio.run.decisions import Calibration
from jaxaudio.tasks import ByMember, Task, Truth

Weights = Float[np.ndarray, " clips"]
DEFAULT_THRESHOLD = 0.5
_LEAST_SCALE = 1e-3
_SCALE_SD = 0.3  # Of a member's scale about the mean of all.


def fit(
    task: Task, logits: ByMember, truth: Truth, weights: Weights, bias_sd: float = 1.0
) -> Calibration:
    """Returns the likeliest calibration, with priors that keep biases small and scales alike.

    With no clips, it only takes the members' mean.
    """
    targets, (_, members, classes) = task.cautious(truth), logits.shape

    def cost(numbers: np.ndarray) -> tuple[float, np.ndarray]:
        tried = Calibration(*np.split(numbers, [members]))
        errors = weights[:, None] * (task.chances(tried(logits)) - targets)
        slopes = np.append(np.einsum("nc,nmc->m", errors, logits), errors.sum(axis=0))
        offsets = np.append(tried.scales - tried.scales.mean(), tried.biases)
        pulls = offsets / np.repeat([_SCALE_SD, bias_sd], [members, classes]) ** 2
        surprise = weights @ task.surprise(tried(logits), targets)
        return float(surprise + offsets @ pulls / 2), slopes + pulls

    start = np.append(np.full(members, 1 / members), np.zeros(classes))
    bounds = [(_LEAST_SCALE, None)] * members + [(None, None)] * classes
    best = optimize.minimize(cost, start, jac=True, method="L-BFGS-B", bounds=bounds).x
    return Calibration(*np.split(best, [members]))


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
