"""One answer from several data sets, by a random-effects meta-analysis with equal weights.

The usual weights favour the surest sets. But a set is often sure only because it is easy, and then
its effect is small too, so those weights bias the mean (Shuster, 2010).
"""

import math
from typing import NamedTuple

import numpy as np
from jaxtyping import Float
from scipy import stats

from jaxaudio.stats.luck import LEVEL
from jaxaudio.stats.testing import fewest

Sets = Float[np.ndarray, " sets"]
_LEAST_ERROR = 1e-3  # Groups that all differ alike have no spread, but are not certain.
_MOST_SETS = 200


class Pooled(NamedTuple):
    """The mean effect over data sets like these.

    Attributes:
        between_sd: How much the true effect varies from one set to another.
        disagreement_p: Of Cochran's test that all the sets have one true effect.
        these_low: Like `these_high` and `these_p`, it is for the mean of just these sets.
        sets_needed: So many would probably show a mean of this size. It is 0 if 200 would not.
    """

    effect: float
    low: float
    high: float
    p: float
    between_sd: float
    disagreement_p: float
    these_low: float
    these_high: float
    these_p: float
    sets_needed: float


def pool(effects: Sets, lows: Sets, highs: Sets, questions: int = 1) -> Pooled:
    """Pools two or more effects with their 95% intervals.

    Args:
        questions: How many are tested together. Only `sets_needed` allows for that.
    """
    z, count = stats.norm.isf(LEVEL / 2), len(effects)
    variances = np.maximum((highs - lows) / 2 / z, _LEAST_ERROR) ** 2
    effect = float(effects.mean())
    between = max(effects.var(ddof=1) - variances.mean(), 0)
    sure_mean = np.average(effects, weights=1 / variances)
    disagreement = stats.chi2.sf(((effects - sure_mean) ** 2 / variances).sum(), count - 1)

    # Sets that happen to agree too well still have their own luck, so the wider interval counts.
    these = stats.norm(scale=math.sqrt(variances.mean() / count))
    alike = stats.t(count - 1, scale=max(stats.sem(effects), np.finfo(float).eps))
    these_margin, these_p = these.isf(LEVEL / 2), 2 * these.sf(abs(effect))
    margin = max(these_margin, alike.isf(LEVEL / 2))
    return Pooled(
        effect=effect,
        low=effect - margin,
        high=effect + margin,
        p=max(these_p, 2 * alike.sf(abs(effect))),
        between_sd=math.sqrt(between),
        disagreement_p=disagreement,
        these_low=effect - these_margin,
        these_high=effect + these_margin,
        these_p=these_p,
        sets_needed=_needed(abs(effect), between + variances.mean(), LEVEL / questions, count),
    )


def _needed(size: float, variance: float, level: float, count: int) -> float:
    more = np.arange(count + 1.0, _MOST_SETS + 1)
    return fewest(size, level, more, variance / more, more - 1)
