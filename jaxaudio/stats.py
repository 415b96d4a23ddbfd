"""Intervals and paired tests that allow for two kinds of luck: the recordings', and the seeds'.

A bootstrap gives a variance for each kind, and Student's t allows for how few groups or networks
each was estimated from (docs/reference/statistics.md).
"""

import itertools
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Float, Shaped
from scipy import optimize, sparse, stats
from sklearn.metrics import average_precision_score

METRICS = ("accuracy", "macro_f1")
LEVEL = 0.05
_DRAWS, _AT_ONCE = 1000, 100
_TINY = 1e-9


class Estimate(NamedTuple):
    """A mean over seeds with its 95% interval, which is NaN if only one group was tested."""

    mean: float
    low: float
    high: float
    by_seed: pd.Series


class _Resampled(NamedTuple):
    by_seed: pd.DataFrame
    draws: Float[np.ndarray, "metrics lucks draws"]
    freedom: Float[np.ndarray, " lucks"]  # Of the groups, then of the networks.


def estimate(predictions: pd.DataFrame, *, is_random: bool = True) -> dict[str, Estimate]:
    """Returns each of `METRICS`, from rows of `seed`, `fold`, `group`, `label` and `predicted`.

    Unless the classifier `is_random`, any seed would give the same answers, so seeds have no luck.
    """
    found, clips = _resample(predictions, is_random), len(predictions) // predictions.seed.nunique()
    estimates = {}
    for metric, draws in zip(METRICS, found.draws, strict=True):
        mean, margin = found.by_seed[metric].mean(), _margin(draws.var(axis=1), found.freedom)
        estimates[metric] = Estimate(
            mean, *share_interval(mean, margin, clips), found.by_seed[metric]
        )
    return estimates


def compare(predictions: Mapping[str, pd.DataFrame], *, is_random: bool = True) -> pd.DataFrame:
    """Compares the accuracy of every pair `a` and `b`, on the same clips with the same seeds.

    `low` and `high` are each pair's own 95% interval; `p` is corrected for the number of pairs.
    """
    # Every draw picks the same groups and networks in each table, which pairs the differences.
    found = {name: _resample(table, is_random) for name, table in predictions.items()}
    rows = []
    for a, b in itertools.combinations(found, 2):
        difference = found[a].by_seed.accuracy.mean() - found[b].by_seed.accuracy.mean()
        variances, freedom = (found[a].draws[0] - found[b].draws[0]).var(axis=1), found[a].freedom
        margin, p = np.nan, np.nan
        if freedom.all():  # One group or one network cannot show its own luck.
            margin, p = _margin(variances, freedom), _p(abs(difference), variances, freedom)
        low, high = np.clip([difference - margin, difference + margin], -1, 1)
        rows.append((a, b, difference, low, high, p))
    table = pd.DataFrame(rows, columns=["a", "b", "difference", "low", "high", "p"])
    return table.assign(p=holm(table.p.to_numpy(float)))


def average_precision(
    truth: Shaped[np.ndarray, "clips classes"], scores: Float[np.ndarray, "clips classes"]
) -> Float[np.ndarray, " classes"]:
    """Returns each class's average precision, or NaN for a class that no clip has."""
    pairs = zip(truth.T > 0.5, scores.T, strict=True)
    return np.array([average_precision_score(t, s) if t.any() else np.nan for t, s in pairs])


def holm(p: Float[np.ndarray, " tests"]) -> Float[np.ndarray, " tests"]:
    """Corrects p-values so that the chance of any false finding among them is at most the level."""
    order = np.argsort(p)
    corrected = np.maximum.accumulate(p[order] * np.arange(len(p), 0, -1))
    return np.minimum(corrected, 1)[np.argsort(order)]


def _resample(predictions: pd.DataFrame, is_random: bool) -> _Resampled:
    # All that matters of a network's answers on a group is three counts for each class.
    keys = predictions.groupby(["seed", "fold", "group"])
    unit, units = keys.ngroup().to_numpy(), keys.size().index
    seed, fold, group = (pd.factorize(units.get_level_values(i), sort=True)[0] for i in range(3))
    seeds, folds, groups = (int(codes.max()) + 1 for codes in (seed, fold, group))
    codes, classes = pd.factorize(pd.concat([predictions.label, predictions.predicted]))
    label, predicted = np.split(codes, 2)
    tallies = [
        sparse.csr_array((counts * 1.0, (unit, of)), (len(units), len(classes)))
        for of, counts in [(label, label == predicted), (label, unit >= 0), (predicted, unit >= 0)]
    ]

    def scores(weights: Float[np.ndarray, "draws units"]) -> Float[np.ndarray, "2 draws"]:
        hits, true, said = (weights @ tally for tally in tallies)
        f1 = 2 * hits / np.maximum(true + said, 1)
        return np.stack([hits.sum(-1) / true.sum(-1), f1.mean(-1, where=true + said > 0)])

    rng = np.random.default_rng(0)

    def draw(count: int, *shape: int) -> np.ndarray:
        # One fewer than there are makes the variance unbiased, which matters with two seeds.
        return 1.0 * rng.multinomial(max(count - 1, 1), [1 / count] * count, (_AT_ONCE, *shape))

    def draw_networks() -> np.ndarray:
        if not is_random:
            return np.ones((_AT_ONCE, len(units)))
        # With one seed, the folds' networks can only be compared with each other.
        return draw(seeds, folds)[:, fold, seed] if seeds > 1 else draw(folds)[:, fold]

    draws = [
        np.stack([scores(draw(groups)[:, group]), scores(draw_networks())], axis=1)
        for _ in range(_DRAWS // _AT_ONCE)
    ]
    sizes = predictions.group.value_counts()
    effective = sizes.sum() ** 2 / (sizes**2).sum()  # A few large groups count as few.
    of_networks = folds * (seeds - 1) if seeds > 1 else folds - 1
    freedom = [max(effective - 1, groups > 1), of_networks if is_random else 1]
    by_seed = np.hstack([scores(1.0 * (seed == s)[None]) for s in range(seeds)]).T
    table = pd.DataFrame(by_seed, np.unique(predictions.seed), list(METRICS))
    return _Resampled(table, np.concatenate(draws, axis=-1), np.array(freedom, float))


def _margin(variances: np.ndarray, freedom: np.ndarray, level: float = LEVEL) -> float:
    """Returns Banerjee's half-width. Satterthwaite's is too narrow with two erratic seeds."""
    if not freedom[0]:
        return np.nan
    return np.sqrt(variances @ stats.t.isf(level / 2, np.maximum(freedom, 1)) ** 2)


def _p(distance: float, variances: np.ndarray, freedom: np.ndarray) -> float:
    """Returns the level at which the margin is just `distance`."""
    if distance < _TINY:
        return 1.0
    if variances.sum() < _TINY**2:  # Every group differs alike, so only the signs speak.
        return 0.5 ** freedom[0]
    if _margin(variances, freedom, _TINY) < distance:
        return _TINY
    return optimize.brentq(lambda level: _margin(variances, freedom, level) - distance, _TINY, 1.0)


def share_interval(mean: float, margin: float, clips: int | float) -> tuple[float, float]:
    """Returns the mean and its margin, widened where a score near 0 or 1 has too small a spread."""
    if np.isnan(margin):
        return np.nan, np.nan
    # Wilson's interval, for as many coin tosses as would have this margin. There are no more of
    # those than clips, so a perfect score, though the same in every draw, is not certain.
    variance = mean * (1 - mean)
    k = max(margin**2 / variance if variance else 0, stats.norm.ppf(LEVEL / 2) ** 2 / clips)
    low, high = (mean + k / 2 + np.array([-1, 1]) * np.sqrt(k * variance + k**2 / 4)) / (1 + k)
    return max(min(mean - margin, low), 0.0), min(max(mean + margin, high), 1.0)
