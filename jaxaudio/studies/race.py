"""Spends a study's seeds where the doubt is. Only validation clips have a say in that."""

from collections.abc import Mapping

import pandas as pd
from scipy.stats import ttest_rel

from jaxaudio.studies import findings
from jaxaudio.studies.cells import Trained
from jaxaudio.studies.design import Study

_CLEARLY = 0.01  # A one-sided p. Dropping the best arm by mistake should be rare.


def finalists(study: Study, outcomes: Mapping[int, Trained | str]) -> list[int]:
    """Returns the places of the cells that a fold chose for an arm that is not clearly behind."""
    by_arm: dict[str, dict[int, Trained]] = {}
    for place, outcome in outcomes.items():
        if isinstance(outcome, Trained):
            by_arm.setdefault(study.cells[place].arm, {})[place] = outcome
    chosen = {
        arm: findings.picked({place: own.results for place, own in cells.items()})
        for arm, cells in by_arm.items()
    }
    return sorted({int(n) for arm in rivals(chosen) for n in chosen[arm].n})


def rivals(results: Mapping[str, pd.DataFrame]) -> list[str]:
    """Returns the arms whose networks are not clearly behind the leader's on validation clips."""
    table = pd.DataFrame(
        {arm: own.set_index(["seed", "fold"]).validation for arm, own in results.items()}
    )
    if table.empty:
        return []
    leader = table[table.mean().idxmax()]

    def is_behind(own: pd.Series) -> bool:
        if (leader - own).nunique() == 1:  # Then there is no spread to test against.
            return bool((own < leader).all())
        return bool(ttest_rel(own, leader, alternative="less").pvalue < _CLEARLY)

    return [arm for arm in results if not is_behind(table[arm])]
