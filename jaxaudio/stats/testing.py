"""Paired tests of accuracy, and what it would take to tell a pair that the data cannot."""

import itertools
import math
from collections.abc import Iterable, Mapping

import numpy as np
import pandas as pd
from jaxtyping import Float
from scipy import stats

from jaxaudio.stats import luck
from jaxaudio.stats.luck import LEVEL, Luck

Designs = Float[np.ndarray, " designs"]
_COLUMNS = ["a", "b", "difference", "low", "high", "p", "seeds_needed", "groups_needed"]
_POWER = 0.8
_MOST_SEEDS, _MOST_GROWTH = 100, 30
_EARLY_SHARE = 0.2  # Of the level, for a pair that stopped early. The rest is for its full test.


def compare(
    predictions: Mapping[str, pd.DataFrame],
    pairs: Iterable[tuple[str, str]] | None = None,
    *,
    is_random: bool = True,
    most_seeds: int | None = None,
) -> pd.DataFrame:
    """Compares the accuracy of pairs `a` and `b`, on the same clips and the seeds that both have.

    `low` and `high` are each pair's own 95% interval, and `p` is corrected for the number of pairs.
    `seeds_needed` and `groups_needed` would each probably show a difference of that size. They are
    0 if no practical number would, and NaN if that is unknown.

    Args:
        pairs: By default, all of them.
        most_seeds: If results decided which tables went on to so many seeds, a pair had two chances
            to be tested. The level is then shared between those.
    """
    chosen = [*(itertools.combinations(predictions, 2) if pairs is None else pairs)]
    cells = {name: _cells(table) for name, table in predictions.items()}
    rows = []
    for a, b in chosen:
        ours, theirs = cells[a].align(cells[b], join="inner", axis=0)
        gains, sizes = ours.right - theirs.right, ours["size"]
        difference, seeds = gains.sum() / sizes.sum(), len(gains.index.unique("seed"))
        pulls = pd.DataFrame({"pull": (gains - difference * sizes) / sizes.sum(), "size": sizes})
        found = luck.measure(pulls.reset_index(), is_random)
        if not found.groups or (is_random and not found.networks):  # One cannot show its own luck.
            rows.append((a, b, difference, *[math.nan] * 5))
            continue
        share = 1.0 if not most_seeds else _EARLY_SHARE if seeds < most_seeds else 1 - _EARLY_SHARE
        low, high = np.clip(difference + np.array([-1, 1]) * found.margin(), -1, 1)
        groups, level = len(gains.index.unique("group")), share * LEVEL / len(chosen)
        needed = _needed(found, abs(difference), level, seeds, groups)
        rows.append((a, b, difference, low, high, found.p(abs(difference)) / share, *needed))
    table = pd.DataFrame(rows, columns=_COLUMNS)
    return table.assign(p=holm(table.p.to_numpy(float)))


def holm(p: Float[np.ndarray, " tests"]) -> Float[np.ndarray, " tests"]:
    """Corrects p-values so that the chance of any false finding among them is at most the level."""
    order = np.argsort(p)
    corrected = np.maximum.accumulate(p[order] * np.arange(len(p), 0, -1))
    return np.minimum(corrected, 1)[np.argsort(order)]


def fewest(
    size: float, level: float, counts: Designs, variances: Designs, freedom: Designs
) -> float:
    """Returns the first count at which a t-test would probably show such a size, or else 0."""
    reach = (stats.t.isf(level / 2, freedom) + stats.t.ppf(_POWER, freedom)) * variances**0.5
    return float(next(iter(counts[reach <= size]), 0))


def _cells(predictions: pd.DataFrame) -> pd.DataFrame:
    """All that matters of a network's answers on a group is how many there are, and are right."""
    is_right = predictions.label == predictions.predicted
    return (
        predictions.assign(right=1.0 * is_right, size=1).groupby(luck.KEYS)[["right", "size"]].sum()
    )


def _needed(found: Luck, size: float, level: float, seeds: int, groups: int) -> tuple[float, float]:
    """Returns the fewest seeds for these groups, and the fewest groups, that show such a size."""
    of_seeds = np.clip(found.of_seeds, found.missed, found.variance)
    more = np.arange(seeds + 1.0, _MOST_SEEDS + 1)
    by_seeds = found.variance - of_seeds * (1 - seeds / more)
    freedom = np.minimum(found.groups, (found.networks + 1) * more / seeds - 1)
    with_seeds = fewest(size, level, more, by_seeds, freedom) if np.isfinite(of_seeds) else math.nan

    # The networks' shared luck is taken to fall too, as it does with as many more seeds.
    growths = np.geomspace(1.1, _MOST_GROWTH, 60)
    counts = np.ceil(groups * growths)
    freedom = (found.groups + 1) * growths - 1
    return with_seeds, fewest(size, level, counts, found.variance / growths, freedom)
