"""How far luck may have moved a score: that of the tested groups, and that of the networks.

Any score is, to first order, its true value plus one *pull* for each network on each group. Pulls
that share a group or a network go together, and all others are independent. So the score's variance
is the two-way cluster estimate of Cameron, Gelbach and Miller, in which no pull counts twice.
"""

import math
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import optimize, special

LEVEL = 0.05
KEYS = ["seed", "fold", "group"]
_NETWORK = ["seed", "fold"]
_TINY = 1e-9
# The networks' luck is the difference of two noisy sums. A test allows for all of that noise. In
# simulation, a single score's interval still covers if it allows for this share.
_CAUTION_OF_A_SCORE = 0.3


class Estimate(NamedTuple):
    """A mean over seeds with its 95% interval, which is NaN if only one group was tested."""

    mean: float
    low: float
    high: float
    by_seed: pd.Series


class Luck(NamedTuple):
    """A score's variances, and the degrees of freedom that they were measured with.

    Attributes:
        by_group: As the spread of the groups shows it.
        by_network: As the spread of the networks shows it.
        missed: What `by_group` misses, because a network's luck is shared by all its groups.
        of_seeds: The part that more seeds would average away. With one seed, it is NaN.
    """

    by_group: float
    by_network: float
    missed: float
    of_seeds: float
    groups: float
    networks: float

    @property
    def variance(self) -> float:
        return self.by_group + max(self.missed, 0)

    def margin(self, level: float = LEVEL, caution: float = 1.0) -> float:
        """Returns the half-width of an interval. Each part has its own Student's t."""
        if not self.groups:
            return math.nan
        freedom = [self.groups, self.networks or np.inf]
        of_groups, of_networks = special.stdtrit(freedom, level / 2) ** 2
        unsure = caution * self.by_network + (1 - caution) * max(self.missed, 0)
        both = of_groups * (self.by_group + self.missed) + max(of_networks - of_groups, 0) * unsure
        return math.sqrt(max(both, of_groups * self.by_group))

    def p(self, distance: float) -> float:
        """Returns the level at which the margin is just `distance`."""
        if distance < _TINY:
            return 1.0
        if self.variance < _TINY**2:  # Every group differs alike, so only the signs speak.
            return 0.5**self.groups
        if self.margin(_TINY) < distance:
            return _TINY
        return optimize.brentq(lambda level: self.margin(level) - distance, _TINY, 1.0)


def measure(pulls: pd.DataFrame, is_random: bool = True) -> Luck:
    """Returns the luck in rows of `KEYS`, `pull`, and `size`, which is how much a row counts.

    Unless the model `is_random`, any seed would give the same answers, so networks have no luck.
    """
    cells = pulls.groupby(KEYS)[["pull", "size"]].sum()
    cells["size"] /= cells["size"].sum()
    groups, networks = cells.groupby("group").sum(), cells.groupby(_NETWORK).sum()
    # A few large groups count as few.
    of_groups = max(1 / _overlap(groups) - 1, 1.0) if _overlap(groups) < 1 - _TINY else 0.0
    of_networks = float(len(networks) - 1) if is_random else 0.0
    by_group = _spread(groups) if of_groups else math.nan
    if not (of_groups and of_networks and _overlap(networks) < 1 - _TINY):
        return Luck(by_group, 0.0, 0.0, 0.0 if not is_random else math.nan, of_groups, 0.0)

    # Pulls are measured from the score and not from the truth, which hides a known share of them.
    squares = _squares(groups) + _squares(networks) - _squares(cells)
    seen = 1 - _overlap(groups) - _overlap(networks) + _overlap(cells)
    missed = squares / seen - _squares(groups) / (1 - _overlap(groups))
    by_fold = networks.pull.groupby("fold")
    of_seeds = (by_fold.var() * by_fold.size()).sum(skipna=False)
    return Luck(by_group, _spread(networks), missed, of_seeds, of_groups, of_networks)


def of_share(by_seed: pd.Series, luck: Luck, count: float) -> Estimate:
    """Returns a score from 0 to 1, of which each seed had `count` chances, with its interval."""
    mean, margin = by_seed.mean(), luck.margin(caution=_CAUTION_OF_A_SCORE)
    if np.isnan(mean + margin):
        return Estimate(mean, math.nan, math.nan, by_seed)
    # Wilson's interval, for as many coin tosses as would have this margin. There are no more of
    # those than were made, so groups that happen to agree give no certainty.
    variance, z_squared = mean * (1 - mean), special.ndtri(LEVEL / 2) ** 2
    k = max(margin**2 / variance if variance > _TINY else 0, z_squared / count / len(by_seed))
    low, high = (mean + k / 2 + np.array([-1, 1]) * np.sqrt(k * variance + k**2 / 4)) / (1 + k)
    # However many seeds agree, so few clips may all have missed a hard kind.
    unseen = z_squared / (count + z_squared)
    return Estimate(
        mean, min(low, mean * (1 - unseen)), max(high, mean + (1 - mean) * unseen), by_seed
    )


def _squares(clusters: pd.DataFrame) -> float:
    return float((clusters.pull**2).sum())


def _overlap(clusters: pd.DataFrame) -> float:
    """Returns the chance that two random clips lie in one cluster."""
    return float((clusters["size"] ** 2).sum())


def _spread(clusters: pd.DataFrame) -> float:
    """Returns the variance if these were independent. A large one draws the score towards it."""
    return float((clusters.pull**2 / (1 - clusters["size"])).sum())
