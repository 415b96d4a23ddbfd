"""From logits to probabilities that mean what they say, and thresholds, from held-out clips."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float
from scipy import optimize, special
from sklearn.metrics import precision_recall_curve

Logits = Float[np.ndarray, "clips classes"]
Truth = Bool[np.ndarray, "clips classes"]
DEFAULT_THRESHOLD = 0.5


class Calibration(NamedTuple):
    """One scale for all logits, and a bias for each class."""

    multi_label: bool
    scale: float = 1.0
    biases: Float[np.ndarray, " classes"] | float = 0.0

    def __call__(self, logits: Logits) -> Logits:
        z = self.scale * logits + self.biases
        return special.expit(z) if self.multi_label else special.softmax(z, axis=1)


def fit(logits: Logits, truth: Truth, multi_label: bool) -> Calibration:
    """Returns the likeliest calibration, with a standard normal prior on the biases."""
    # Platt's targets: n right answers do not prove certainty, and would let the scale run away.
    if multi_label:
        positives, negatives = truth.sum(axis=0), (~truth).sum(axis=0)
        targets = np.where(truth, (positives + 1) / (positives + 2), 1 / (negatives + 2))
    else:
        targets = (truth * len(truth) + 1) / (len(truth) + truth.shape[1])

    def cost(x: np.ndarray) -> tuple[float, np.ndarray]:
        z = x[0] * logits + x[1:]
        total = np.logaddexp(0, z) if multi_label else special.logsumexp(z, axis=1)
        errors = Calibration(multi_label, float(x[0]), x[1:])(logits) - targets
        slopes = np.append((errors * logits).sum(), errors.sum(axis=0) + x[1:])
        return float(total.sum() - (targets * z).sum() + x[1:] @ x[1:] / 2), slopes

    start = np.append(1.0, np.zeros(truth.shape[1]))
    bounds = [(1e-3, None)] + [(None, None)] * truth.shape[1]
    best = optimize.minimize(cost, start, jac=True, method="L-BFGS-B", bounds=bounds).x
    return Calibration(multi_label, float(best[0]), best[1:])


def threshold(scores: Float[np.ndarray, " clips"], truth: Bool[np.ndarray, " clips"]) -> float:
    """Returns the value midway between the two scores where F1 is greatest."""
    if truth.all() or not truth.any():
        return DEFAULT_THRESHOLD
    precision, recall, cuts = precision_recall_curve(truth, scores)
    f1 = 2 * precision * recall / np.maximum(precision + recall, 1e-12)
    cut = cuts[f1[:-1].argmax()]
    return float(cut + scores.max(where=scores < cut, initial=0)) / 2
