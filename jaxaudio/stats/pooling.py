"""One answer from several data sets, by a random-effects meta-analysis."""

import math
from typing import NamedTuple

import numpy as np
from jaxtyping import Float
from scipy import optimize, stats

from jaxaudio.stats.luck import LEVEL

Sets = Float[np.ndarray, " sets"]
# Groups that all differ alike have no spread, and their set would outweigh every other.
_LEAST_ERROR = 1e-3


class Pooled(NamedTuple):
    """The mean effect over data sets like these.

    Attributes:
        between_sd: How much the true effect varies from one set to another.
        disagreement_p: Of Cochran's test that all the sets have one true effect.
    """

    effect: float
    low: float
    high: float
    p: float
    between_sd: float
    disagreement_p: float


def pool(effects: Sets, lows: Sets, highs: Sets) -> Pooled:
    """Pools two or more effects with their 95% intervals.

    The variance between sets is Paule and Mandel's. The interval is Hartung and Knapp's, with their
    correction that keeps it from narrowing when the sets happen to agree too well.
    """
    z, count = stats.norm.isf(LEVEL / 2), len(effects)
    variances = np.maximum((highs - lows) / 2 / z, _LEAST_ERROR) ** 2

    def scatter(between: float) -> float:
        weights = 1 / (variances + between)
        return float(weights @ (effects - np.average(effects, weights=weights)) ** 2)

    between = 0.0
    if scatter(0.0) > count - 1:
        most = 2 * effects.var(ddof=1)
        between = optimize.brentq(lambda tried: scatter(tried) - (count - 1), 0, most)
    weights = 1 / (variances + between)
    # Paule and Mandel's variance leaves Hartung and Knapp's factor at 1, or below if it is 0.
    effect, error = float(np.average(effects, weights=weights)), math.sqrt(1 / weights.sum())
    margin = stats.t.isf(LEVEL / 2, count - 1) * error
    p = 2 * stats.t.sf(abs(effect) / error, count - 1)
    disagreement = stats.chi2.sf(scatter(0.0), count - 1)
    return Pooled(effect, effect - margin, effect + margin, p, math.sqrt(between), disagreement)
