"""Scores with intervals that allow for both kinds of luck: which recordings, and which seeds."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Float, Int
from scipy import sparse, stats

METRICS = ("accuracy", "macro_f1")


class Estimate(NamedTuple):
    """A mean over seeds with its 95% interval, which is NaN if only one group was tested."""

    mean: float
    low: float
    high: float
    by_seed: pd.Series


def estimate(predictions: pd.DataFrame, *, resamples: int = 2000) -> dict[str, Estimate]:
    """Each of `METRICS`, from rows of `seed`, `group`, `label` and `predicted`.

    A seed is scored on all its held-out clips together. Seeds share those clips, and clips of a
    group resemble each other, so the bootstrap draws whole groups and, independently, seeds.
    """
    seed, seeds = pd.factorize(predictions.seed, sort=True)
    group, groups = pd.factorize(predictions.group, sort=True)
    codes, classes = pd.factorize(pd.concat([predictions.label, predictions.predicted]))
    label, predicted = np.split(codes, 2)

    def tally(of: np.ndarray, counts: np.ndarray) -> sparse.csr_array:
        shape = len(groups), len(seeds) * len(classes)
        return sparse.csr_array((counts.astype(float), (group, seed * len(classes) + of)), shape)

    ones = np.ones(len(label))
    tallies = tally(label, label == predicted), tally(label, ones), tally(predicted, ones)

    def scores(drawn: Int[np.ndarray, "draws groups"]) -> Float[np.ndarray, "2 draws seeds"]:
        weights = np.stack([np.bincount(row, minlength=len(groups)) for row in drawn])
        hits, true, said = ((weights @ t).reshape(len(drawn), len(seeds), -1) for t in tallies)
        f1 = 2 * hits / np.maximum(true + said, 1)
        return np.stack([hits.sum(-1) / true.sum(-1), f1.mean(-1, where=true + said > 0)])

    by_seed = scores(np.arange(len(groups))[None])[:, 0]
    rng, draws = np.random.default_rng(0), []
    for _ in range(resamples // 100):  # A hundred at a time, to bound the memory.
        drawn_groups, drawn_seeds = (rng.choice(len(a), (100, len(a))) for a in (groups, seeds))
        draws.append(np.take_along_axis(scores(drawn_groups), drawn_seeds[None], -1).mean(-1))
    clips = len(predictions) // len(seeds)
    return {
        metric: Estimate(
            own.mean(), *_interval(drawn, own.mean(), len(groups), clips), pd.Series(own, seeds)
        )
        for metric, own, drawn in zip(METRICS, by_seed, np.hstack(draws), strict=True)
    }


def _interval(draws: np.ndarray, mean: float, groups: int, clips: int) -> tuple[float, float]:
    if groups < 2:
        return np.nan, np.nan
    # Plain percentiles are too narrow with few groups, so take them as far out as Student's t.
    tail = stats.norm.cdf(np.sqrt(groups / (groups - 1)) * stats.t.ppf(0.025, groups - 1))
    low, high = np.quantile(draws, [tail, 1 - tail])
    # A perfect score is the same in every draw, yet no surer than so many coin tosses make it.
    coins = stats.binomtest(round(mean * clips), clips).proportion_ci(method="wilson")
    return float(min(low, coins.low)), float(max(high, coins.high))
