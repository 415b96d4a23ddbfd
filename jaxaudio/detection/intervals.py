"""Event precision, recall, F1 and false detections an hour, each with its 95% interval."""

import numpy as np
import pandas as pd
from scipy.stats import chi2

from jaxaudio.detection import scoring
from jaxaudio.stats import luck
from jaxaudio.stats.luck import LEVEL, Estimate

METRICS = ("precision", "recall", "f1", "false_per_hour")
_TINY = 1e-12  # So that groups still have sizes if nothing was found.


def estimate(
    events: pd.DataFrame, marks: pd.DataFrame, stretches: pd.DataFrame, calls: int
) -> dict[str, Estimate]:
    """Returns each of `METRICS` as a mean over seeds.

    Args:
        events: Matched, with each one's `seed`, `stretch` and `threshold`.
        marks: The sure ones, once for each `seed`.
        stretches: Each `stretch`'s `group` and `seconds`, and any `fold`.
        calls: How many different calls there are. A simulation uses each several times.
    """
    seeds = sorted({*events.seed, *marks.seed}) or [0]
    rows = pd.DataFrame({"seed": seeds}).merge(stretches, how="cross")
    rows = rows.join(scoring.counted(events, marks, ["seed", "stretch"]), on=["seed", "stretch"])
    rows = rows.assign(fold=rows.get("fold", 0)).fillna({"right": 0, "found": 0, "marked": 0})
    different = min(calls * len(seeds) / rows.marked.sum(), 1.0) if rows.marked.any() else 1.0

    found = {}
    shares = {"precision": rows.found, "recall": rows.marked, "f1": (rows.found + rows.marked) / 2}
    for name, sizes in shares.items():
        by_seed, own = _ratio(rows, rows.right, sizes)
        count = float(different * sizes.sum() / len(seeds))
        found[name] = luck.of_share(by_seed, own, count)
    return found | {"false_per_hour": _false_per_hour(rows)}


def _ratio(rows: pd.DataFrame, parts: pd.Series, sizes: pd.Series) -> tuple[pd.Series, luck.Luck]:
    """Returns each seed's ratio of the two sums, and the luck in that."""
    by_seed = parts.groupby(rows.seed).sum() / sizes.groupby(rows.seed).sum()
    pulls = (parts - by_seed.mean() * sizes) / sizes.sum()
    own = luck.measure(rows[luck.KEYS].assign(pull=pulls, size=sizes + _TINY))
    # One recording shows no spread, which leaves the luck of the counts alone.
    return by_seed, own if own.groups else own._replace(by_group=0.0, groups=np.inf)


def _false_per_hour(rows: pd.DataFrame) -> Estimate:
    """The interval is Poisson's, for a count with this margin, or else for the real one."""
    by_seed, own = _ratio(rows, rows.found - rows.right, rows.seconds / 3600)
    rate, hours = by_seed.mean(), rows.seconds.sum() / 3600 / len(by_seed)
    if rate and (margin := own.margin()):
        hours = min(hours, rate * chi2.isf(LEVEL, 1) / margin**2)
    ends = chi2.ppf([LEVEL / 2, 1 - LEVEL / 2], [2 * rate * hours, 2 * rate * hours + 2])
    low, high = np.nan_to_num(ends) / 2 / hours
    return Estimate(rate, low, high, by_seed)
