"""Scores for classes that are each a question of their own."""

import numpy as np
from jaxtyping import Float, Shaped
from sklearn.metrics import average_precision_score


def average_precision(
    truth: Shaped[np.ndarray, "clips classes"], scores: Float[np.ndarray, "clips classes"]
) -> Float[np.ndarray, " classes"]:
    """NaN for a class that no clip has."""
    pairs = zip(truth.T > 0.5, scores.T, strict=True)
    return np.array([average_precision_score(t, s) if t.any() else np.nan for t, s in pairs])
