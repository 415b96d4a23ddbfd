"""Ridge regression on fixed features: solved exactly, and so the same for every seed."""

from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Float, Int
from sklearn.linear_model import Ridge

from jaxaudio.run.learning import Clips

_MOST_VALUES = 2**26  # Of the features that one fit holds in memory.
_ROWS_AT_ONCE = 1024
_LOGIT = 4.0  # It aims at this for a clip's classes, and at its negative for the others.


def fit(
    clips: Clips,
    targets: Float[np.ndarray, "labels classes"],
    rows: Int[np.ndarray, " rows"],
    *,
    balance: float,
    penalty: float,
) -> dict[str, Any]:
    """Returns the params of a `models.Linear` that is fitted to these rows of the clips.

    Args:
        balance: At 1 all labels count equally, and at 0 in proportion to their clips.
        penalty: Of the weights' squares, for features whose total variance is 1.
    """
    labels, weights = clips.labels[rows], clips.shares[rows].astype(float)
    total = weights.sum()
    weights /= np.bincount(labels, weights)[labels] ** balance
    kept = _at_most(_MOST_VALUES // clips.features[0, 0].size, labels)
    weights *= np.bincount(labels)[labels] / np.bincount(labels[kept])[labels]
    weights = weights[kept] * total / weights[kept].sum()

    x = np.concatenate([part.mean(axis=1) for part in _parts(clips.features, rows[kept])])
    mean = x.mean(axis=0)
    x = (x - mean).reshape(len(x), -1)
    scale = 1 / max(np.linalg.norm(x) / np.sqrt(len(x)), 1e-12)
    aims = np.where(targets[labels[kept]] > 0, _LOGIT, -_LOGIT)
    ridge = Ridge(penalty).fit(scale * x.astype(float), aims, weights)
    kernel, bias = ridge.coef_.reshape(aims.shape[1], -1).T, ridge.intercept_
    return {
        "standardize": {"mean": mean, "scale": np.full_like(mean, scale)},
        "logits": {"kernel": kernel.astype(np.float32), "bias": bias.astype(np.float32)},
    }


def logits(
    params: dict[str, Any], features: Any, rows: Int[np.ndarray, " rows"]
) -> Float[np.ndarray, "rows classes"]:
    """Returns what `models.Linear` would, with nothing to compile."""
    standard, last = params["standardize"], params["logits"]
    found = [np.zeros((0, len(last["bias"])), np.float32)]
    for part in _parts(features, rows):
        x = (part.mean(axis=1) - standard["mean"]) * standard["scale"]
        found.append(x.reshape(len(x), -1) @ last["kernel"] + last["bias"])
    return np.concatenate(found)


def _parts(features: Any, rows: Int[np.ndarray, " rows"]) -> Any:
    return (features[rows[i : i + _ROWS_AT_ONCE]] for i in range(0, len(rows), _ROWS_AT_ONCE))


def _at_most(count: int, labels: Int[np.ndarray, " rows"]) -> Int[np.ndarray, " kept"]:
    """Returns places, drawn from each label in turn, so that only common labels lose any."""
    shuffled = np.random.default_rng(0).permutation(len(labels))
    turns = pd.Series(labels[shuffled]).groupby(labels[shuffled]).cumcount()
    return np.sort(shuffled[np.argsort(turns, kind="stable")[: max(count, len({*labels}))]])
