"""One study's answer over several data sets."""

import dataclasses
import itertools
from collections.abc import Mapping

import numpy as np
import pandas as pd

from jaxaudio import stats
from jaxaudio.stats import pooling
from jaxaudio.storage.studies import Findings

_ENDS = ["low", "high"]


@dataclasses.dataclass(frozen=True)
class Pooled:
    """What one study found on each set, and on all of them.

    Attributes:
        differences: Each set's own, of every pair of arms, both ways round.
        arms: Those that every set has, with their mean `validation` and `accuracy`, best first.
        comparisons: Each pair of those, with the fields of `pooling.Pooled`, and its `sets`.
        claims: The same for the pairs that the study named beforehand.
        correlations: The same for its scatter plots. Their `effect` is Pearson's r.
    """

    sets: Mapping[str, Findings]
    differences: pd.DataFrame
    arms: pd.DataFrame
    comparisons: pd.DataFrame
    claims: pd.DataFrame
    correlations: pd.DataFrame

    @property
    def manifest(self) -> dict:
        return next(iter(self.sets.values())).manifest

    def by_set(self, a: str, b: str) -> pd.DataFrame:
        """Returns, for each set that could test it, by how much `a` beat `b` and the interval."""
        return _of_pair(self.differences, a, b)


def pool(sets: Mapping[str, Findings]) -> Pooled:
    trained = [own.arms for own in sets.values() if len(own.arms)]
    arms = pd.concat(trained or [pd.DataFrame(columns=["arm", "validation", "accuracy"])])
    by_arm = arms.groupby("arm", sort=False)[["validation", "accuracy"]]
    arms = by_arm.mean()[by_arm.size() == len(trained)].reset_index()
    arms = arms.sort_values("validation", ascending=False, kind="stable")

    pairs = pd.DataFrame(itertools.combinations(arms.arm, 2), columns=["a", "b"])
    claims = _of_all(sets, "claims", ["claim", "a", "b"]).drop_duplicates()
    each = _differences(sets)
    return Pooled(sets, each, arms, _pairs(each, pairs), _pairs(each, claims), _correlations(sets))


def _differences(sets: Mapping[str, Findings]) -> pd.DataFrame:
    """Returns by how much each arm `a` beat each other arm `b`, in the sets that could test it."""
    rows = _of_all(sets, "comparisons", ["a", "b", "difference", *_ENDS]).dropna()
    turned = rows.assign(
        a=rows.b, b=rows.a, difference=-rows.difference, low=-rows.high, high=-rows.low
    )
    return pd.concat([rows, turned]).loc[rows.index.unique()]


def _of_pair(differences: pd.DataFrame, a: str, b: str) -> pd.DataFrame:
    return differences.loc[(differences.a == a) & (differences.b == b), ["difference", *_ENDS]]


def _pairs(differences: pd.DataFrame, pairs: pd.DataFrame) -> pd.DataFrame:
    each = [_of_pair(differences, pair.a, pair.b).to_numpy(float) for pair in pairs.itertuples()]
    return _joined(pairs, each)


def _correlations(sets: Mapping[str, Findings]) -> pd.DataFrame:
    """Pools on Fisher's scale, on which each interval is symmetric."""
    rows = _of_all(sets, "correlations", ["x", "y", "r", *_ENDS])
    each = [own[["r", *_ENDS]].to_numpy(float) for _, own in rows.groupby(["x", "y"], sort=False)]
    on_fishers = [np.arctanh(own.clip(-0.9999, 0.9999)) for own in each]
    table = _joined(rows[["x", "y"]].drop_duplicates(), on_fishers)
    scaled = ("effect", *_ENDS, "these_low", "these_high")
    return table.assign(**{name: np.tanh(table[name]) for name in scaled})


def _joined(questions: pd.DataFrame, each: list[np.ndarray]) -> pd.DataFrame:
    """Adds the pooled answers to some questions. One that fewer than two sets tested has none."""
    fields = pooling.Pooled._fields
    answers = [
        pooling.pool(effects, lows, highs, len(each))
        if len(effects) > 1
        else [np.nan] * len(fields)
        for effects, lows, highs in map(np.transpose, each)
    ]
    table = questions.reset_index(drop=True).join(
        pd.DataFrame(answers, columns=fields, dtype=float)
    )
    corrected = {name: stats.holm(table[name].to_numpy(float)) for name in ("p", "these_p")}
    return table.assign(**corrected, sets=[*map(len, each)])


def _of_all(sets: Mapping[str, Findings], table: str, columns: list[str]) -> pd.DataFrame:
    own = {name: getattr(found, table).reindex(columns=columns) for name, found in sets.items()}
    return pd.concat(own).droplevel(1)
