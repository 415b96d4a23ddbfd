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
        arms: Those that every set has, with their mean `validation` and `accuracy`, best first.
        comparisons: Each pair of those, with the fields of `pooling.Pooled`, and its `sets`.
        claims: The same for the pairs that the study named beforehand.
        correlations: The same for its scatter plots. Their `effect` is Pearson's r.
    """

    sets: Mapping[str, Findings]
    arms: pd.DataFrame
    comparisons: pd.DataFrame
    claims: pd.DataFrame
    correlations: pd.DataFrame

    @property
    def manifest(self) -> dict:
        return next(iter(self.sets.values())).manifest


def pool(sets: Mapping[str, Findings]) -> Pooled:
    trained = [own.arms for own in sets.values() if len(own.arms)]
    arms = pd.concat(trained or [pd.DataFrame(columns=["arm", "validation", "accuracy"])])
    by_arm = arms.groupby("arm", sort=False)[["validation", "accuracy"]]
    arms = by_arm.mean()[by_arm.size() == len(trained)].reset_index()
    arms = arms.sort_values("validation", ascending=False, kind="stable")

    pairs = pd.DataFrame(itertools.combinations(arms.arm, 2), columns=["a", "b"])
    claims = _of_all(sets, "claims", ["claim", "a", "b"]).drop_duplicates()
    return Pooled(sets, arms, _pairs(sets, pairs), _pairs(sets, claims), _correlations(sets))


def differences(sets: Mapping[str, Findings], a: str, b: str) -> pd.DataFrame:
    """Returns, for each set that could test it, by how much `a` beat `b` and the interval."""
    rows = _of_all(sets, "comparisons", ["a", "b", "difference", *_ENDS]).dropna()
    turned = rows.assign(
        a=rows.b, b=rows.a, difference=-rows.difference, low=-rows.high, high=-rows.low
    )
    rows = pd.concat([rows, turned])
    rows = rows[(rows.a == a) & (rows.b == b)]
    return rows.loc[[name for name in sets if name in rows.index], ["difference", *_ENDS]]


def _pairs(sets: Mapping[str, Findings], pairs: pd.DataFrame) -> pd.DataFrame:
    each = [differences(sets, pair.a, pair.b).to_numpy(float) for pair in pairs.itertuples()]
    return _joined(pairs, each)


def _correlations(sets: Mapping[str, Findings]) -> pd.DataFrame:
    """Pools on Fisher's scale, on which each interval is symmetric."""
    rows = _of_all(sets, "correlations", ["x", "y", "r", *_ENDS])
    each = [own[["r", *_ENDS]].to_numpy(float) for _, own in rows.groupby(["x", "y"], sort=False)]
    on_fishers = [np.arctanh(own.clip(-0.9999, 0.9999)) for own in each]
    table = _joined(rows[["x", "y"]].drop_duplicates(), on_fishers)
    return table.assign(**{name: np.tanh(table[name]) for name in ("effect", *_ENDS)})


def _joined(questions: pd.DataFrame, each: list[np.ndarray]) -> pd.DataFrame:
    """Adds the pooled answers to some questions. One that fewer than two sets tested has none."""
    fields = pooling.Pooled._fields
    answers = [pooling.pool(*own.T) if len(own) > 1 else [np.nan] * len(fields) for own in each]
    table = questions.reset_index(drop=True).join(
        pd.DataFrame(answers, columns=fields, dtype=float)
    )
    return table.assign(p=stats.holm(table.p.to_numpy(float)), sets=[*map(len, each)])


def _of_all(sets: Mapping[str, Findings], table: str, columns: list[str]) -> pd.DataFrame:
    own = {name: getattr(found, table).reindex(columns=columns) for name, found in sets.items()}
    return pd.concat(own).droplevel(1)
