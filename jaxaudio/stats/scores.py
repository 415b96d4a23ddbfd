"""Accuracy, macro-F1 and mean average precision, with the pull of each clip on them."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float, Int, Shaped
from sklearn.metrics import average_precision_score

from jaxaudio.stats import luck
from jaxaudio.stats.luck import Estimate

Truth = Shaped[np.ndarray, "clips classes"]
Scores = Float[np.ndarray, "clips classes"]
_MOST_LEVERAGE = 0.75


def estimate(predictions: pd.DataFrame, *, is_random: bool = True) -> dict[str, Estimate]:
    """Returns `accuracy` and `macro_f1`, from rows of `luck.KEYS`, `label` and `predicted`."""
    predictions = predictions.reset_index(drop=True)
    clips, found = len(predictions) / predictions.seed.nunique(), {}
    for name, metric in {"accuracy": _accuracy, "macro_f1": _macro_f1}.items():
        by_seed, pulls = metric(predictions)
        found[name] = luck.of_share(by_seed, luck.measure(pulls, is_random), clips)
    return found


def _accuracy(predictions: pd.DataFrame) -> tuple[pd.Series, pd.DataFrame]:
    """Returns each seed's accuracy, and each row's pull on their mean."""
    is_right = (predictions.label == predictions.predicted).astype(float)
    pulls = predictions[luck.KEYS].assign(pull=(is_right - is_right.mean()) / len(is_right), size=1)
    return is_right.groupby(predictions.seed.to_numpy()).mean(), pulls


def _macro_f1(predictions: pd.DataFrame) -> tuple[pd.Series, pd.DataFrame]:
    by_seed, pulls = {}, pd.Series(0.0, predictions.index)
    for seed, rows in predictions.groupby("seed"):
        codes, _ = pd.factorize(pd.concat([rows.label, rows.predicted]))
        score, slopes = _f1_slopes(*np.split(codes, 2))
        # A group that has much of a class draws that class's F1 towards itself, and hides its pull.
        named = pd.DataFrame({"label": codes, "group": np.tile(rows.group, 2)})
        in_group = named.groupby(["label", "group"]).label.transform("size")
        of_class = (in_group / np.bincount(codes)[codes]).clip(upper=_MOST_LEVERAGE)
        of_all = named.groupby("group").label.transform("size") / len(named)
        scales = np.sqrt((1 - of_all) / (1 - of_class)).to_numpy().reshape(slopes.shape)
        by_seed[seed] = score
        pulls[rows.index] = (scales * slopes).sum(axis=0) + score / len(rows)
    pulls = (pulls - pulls.mean()) / len(by_seed)
    return pd.Series(by_seed), predictions[luck.KEYS].assign(pull=pulls, size=1)


def _f1_slopes(
    label: Int[np.ndarray, " clips"], predicted: Int[np.ndarray, " clips"]
) -> tuple[float, Float[np.ndarray, "2 clips"]]:
    """Returns macro-F1, and how each clip's weight moves it by its true class and by its answer."""
    named = np.bincount(np.append(label, predicted))
    f1 = 2 * np.bincount(label, label == predicted, len(named)) / named
    by_truth = (2 * (label == predicted) - f1[label]) / named[label]
    return float(f1.mean()), np.stack([by_truth, -(f1 / named)[predicted]]) / len(named)


def average_precision(truth: Truth, scores: Scores) -> Float[np.ndarray, " classes"]:
    """Returns each class's average precision, or NaN for a class that no clip has."""
    pairs = zip(truth.T > 0.5, scores.T, strict=True)
    return np.array([average_precision_score(t, s) if t.any() else np.nan for t, s in pairs])


def mean_average_precision(
    networks: Mapping[tuple[Any, Any], tuple[Truth, Scores, np.ndarray]], *, is_random: bool = True
) -> tuple[Estimate, Float[np.ndarray, " classes"]]:
    """Returns the mean over classes, and each class's mean over the folds that test it.

    Each network is scored on its own, since two networks' logits are not on one scale.

    Args:
        networks: By seed and fold, the test clips' truth, scores and groups.
    """
    each = pd.DataFrame({key: average_precision(*own[:2]) for key, own in networks.items()}).T
    by_class, by_seed = each.mean().to_numpy(), each.groupby(level=0).mean().mean(axis=1)
    weights = 1 / each.count().to_numpy().clip(min=1) / np.isfinite(by_class).sum()
    pulls, positives = [], 0
    for (seed, fold), (truth, scores, groups) in networks.items():
        own = np.zeros(len(truth))
        for label in np.flatnonzero((truth > 0.5).any(axis=0)):
            slopes = _slopes(truth[:, label] > 0.5, scores[:, label], by_class[label])
            own += weights[label] * slopes
        positives += (truth > 0.5).sum()
        pulls.append(pd.DataFrame({"seed": seed, "fold": fold, "group": groups, "pull": own}))
    found = luck.measure(pd.concat(pulls).assign(size=1), is_random)
    return luck.of_share(by_seed, found, float(positives / len(by_seed))), by_class


def _slopes(
    truth: Bool[np.ndarray, " clips"], scores: Float[np.ndarray, " clips"], mean: float
) -> Float[np.ndarray, " clips"]:
    """Returns how each clip's weight moves average precision away from the networks' `mean`."""
    _, rank = np.unique(-scores, return_inverse=True)  # Ties share one.
    hits = np.bincount(rank, truth)
    reached = np.bincount(rank).cumsum()
    precisions = hits.cumsum() / reached

    def from_here_down(values: np.ndarray) -> np.ndarray:
        return values[::-1].cumsum()[::-1][rank]

    # A clip counts in the precision of every true clip that does not score higher.
    on_others = truth * from_here_down(hits / reached) - from_here_down(hits * precisions / reached)
    return (truth * (precisions[rank] - mean) + on_others) / truth.sum()
