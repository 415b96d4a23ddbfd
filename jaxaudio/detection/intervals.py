"""Event precision, recall, F1 and false detections an hour, each with its 95% interval."""

import numpy as np
import pandas as pd
from scipy.stats import chi2
from scipy.stats import t as student

from jaxaudio import stats
from jaxaudio.detection import scoring

METRICS = ("precision", "recall", "f1", "false_per_hour")


def estimate(
    events: pd.DataFrame, marks: pd.DataFrame, stretches: pd.DataFrame, calls: int
) -> dict[str, stats.Estimate]:
    """Returns each of `METRICS` as a mean over seeds.

    The interval allows for the luck of the seeds, and by a jackknife for that of the groups. It is
    never narrower than the counts alone would make it.

    Args:
        events: Matched, with each one's `seed`, `stretch` and `threshold`.
        marks: The sure ones, once for each `seed`.
        stretches: Each `stretch`'s `group` and `seconds`.
        calls: How many different calls there are. A simulation uses each several times.
    """
    groups, hours = (
        stretches.set_index("stretch").group,
        stretches.groupby("group").seconds.sum() / 3600,
    )
    events, marks = (own.assign(group=own.stretch.map(groups)) for own in (events, marks))
    seeds = sorted({*events.seed, *marks.seed}) or [0]
    cells = pd.MultiIndex.from_product([seeds, hours.index], names=["seed", "group"])
    counts = scoring.counted(events, marks, ["seed", "group"]).reindex(cells, fill_value=0)
    counts["hours"] = np.tile(hours, len(seeds))

    totals = counts.groupby("seed").sum().reindex(seeds)
    by_seed = _rates(totals)
    without = _rates(totals.reindex(cells, level="seed") - counts).groupby("group").mean()
    margins = np.hypot(
        _margin(without, len(without) - 1.0), _margin(by_seed, 1 / max(len(seeds) - 1, 1))
    )
    mean, typical = by_seed.mean(), totals.mean()
    share = min(calls / typical.marked, 1.0) if typical.marked else 1.0
    sizes = {
        "precision": typical.found,
        "recall": typical.marked,
        "f1": (typical.found + typical.marked) / 2,
    }
    ends = {
        name: stats.share_interval(mean[name], margins[name], share * size)
        if size > 0
        else (np.nan, np.nan)
        for name, size in sizes.items()
    }
    false, name = typical.found - typical.right, "false_per_hour"
    low, high = (
        np.nan_to_num(chi2.ppf([stats.LEVEL / 2, 1 - stats.LEVEL / 2], [2 * false, 2 * false + 2]))
        / 2
        / typical.hours
    )
    ends[name] = max(min(low, mean[name] - margins[name]), 0), max(high, mean[name] + margins[name])
    return {name: stats.Estimate(mean[name], *ends[name], by_seed[name]) for name in METRICS}


def _rates(counts: pd.DataFrame) -> pd.DataFrame:
    false_per_hour = (counts.found - counts.right) / counts.hours
    return scoring.rates(counts).assign(false_per_hour=false_per_hour)[[*METRICS]]


def _margin(values: pd.DataFrame, factor: float) -> pd.Series:
    """Returns the half-width for `factor` times the rows' variance, or 0 for one row."""
    spreads = np.sqrt(max(factor, 0) * values.var(ddof=0))
    return (student.isf(stats.LEVEL / 2, max(len(values) - 1, 1)) * spreads).fillna(0)
