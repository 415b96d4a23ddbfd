"""A study's answer in plain words: what won, by how much, and whether the data can tell."""

from typing import Any

import pandas as pd

from jaxaudio.report import advice
from jaxaudio.stats import LEVEL
from jaxaudio.storage.studies import FIRST_SEEDS, Findings

Row = Any  # Of a table's `itertuples`.
UNTOLD = "cannot tell"
_FEW_GROUPS = 15
_NEGLIGIBLE = 0.02


def sentences(study: Findings) -> list[str]:
    if study.arms.empty:
        return ["There is no answer, because no cell could be trained."]
    claims = [
        f"{row.claim}: {verdict(row.low, row.high, row.p)} ({row.difference:+.3f}, "
        f"{span(row.low, row.high, '+')})."
        for row in study.claims.itertuples()
    ]
    trends = [
        correlation(row.x, row.y, row.r, row.low, row.high, row.p)
        for row in study.correlations.itertuples()
    ]
    said = [*_budgets(study.budgets), *trends, *_arms(study), *claims]
    if dropped := study.manifest["dropped"]:
        said.append(
            f"These were clearly behind on the validation clips after {FIRST_SEEDS} seeds, and got "
            f"no more: {', '.join(dropped)}."
        )
    return said


def verdict(low: float, high: float, p: float) -> str:
    """Judges a claim that a difference is above 0, by its interval and its corrected p."""
    if p < LEVEL:
        return "holds" if low > 0 else "does not hold"
    if high < _NEGLIGIBLE:
        return f"any {'effect' if low > -_NEGLIGIBLE else 'gain'} is below {_NEGLIGIBLE}"
    return UNTOLD


def warnings(study: Findings) -> list[str]:
    cells, found = study.cells, []
    if len(failed := cells[cells.error != ""]):
        found.append(
            f"{len(failed)} of {len(cells)} cells failed and are left out. The first, "
            f"{failed.arm.iloc[0]} ({failed.changes.iloc[0]}): {failed.error.iloc[0]}"
        )
    if (groups := study.manifest["groups"]) < _FEW_GROUPS:
        found.append(f"With only {groups} groups, only large differences can show.")
    if "collapsed" in cells and (count := cells.collapsed.sum()):
        found.append(f"Networks that gave every clip the same label, and still count: {count:.0f}.")
    return found


def text(study: Findings) -> str:
    """Returns a few lines for the terminal."""
    lines = [f"{study.manifest['question']} ({study.manifest['data']})", *sentences(study)]
    for arm in study.arms.itertuples():
        lines.append(f"  {arm.accuracy:.3f} ({span(arm.low, arm.high)})  {arm.arm}")
    lines += [f"Note: {note}" for note in study.manifest["notes"]]
    return "\n".join(lines + [f"Warning: {warning}" for warning in warnings(study)])


def _arms(study: Findings) -> list[str]:
    best = study.arms.iloc[0]
    score = f"{best.accuracy:.3f} on the test clips ({span(best.low, best.high)})"
    if len(study.arms) == 1:
        return [f"“{best.arm}” scored {score}."]
    rivals = study.comparisons[study.comparisons.a == best.arm]
    second, pairs = rivals.iloc[0], len(study.comparisons)
    found = [
        f"“{best.arm}” won on the validation clips, and scored {score}. That is "
        f"{abs(second.difference):.3f} {'below' if second.difference < 0 else 'above'} the "
        f"runner-up, “{second.b}” ({span(second.low, second.high, '+')})."
    ]
    untold = rivals[rivals.p >= LEVEL][:1]
    tips = [
        f"Against “{row.b}”: {tip}" for row in untold.itertuples() if (tip := advice.sentence(row))
    ]
    return [*found, " ".join([standing(rivals, pairs), *tips])]


def standing(rivals: pd.DataFrame, pairs: int) -> str:
    """Says which rivals the winner beats, loses to, and cannot be told from."""
    told = rivals.p < LEVEL
    kinds = [
        ("The data show that it is better than", "and", rivals.b[told & (rivals.difference > 0)]),
        (
            "The test clips show that it is worse than",
            "and",
            rivals.b[told & (rivals.difference < 0)],
        ),
        ("The data cannot tell it from", "or", rivals.b[~told]),
    ]
    said = [f"{words} {listed(names, joint)}." for words, joint, names in kinds if len(names)]
    return " ".join(said) + f" This allows for making {pairs} comparisons." * (pairs > 1)


def correlation(x: str, y: str, r: float, low: float, high: float, p: float) -> str:
    trend = f"Across cells, {y} {'rises' if r > 0 else 'falls'} with {x}"
    said = trend if p < LEVEL else f"The data cannot tell whether {y} follows {x}"
    return f"{said} (r = {r:.2f}, {span(low, high, '+')})."


def _budgets(table: pd.DataFrame) -> list[str]:
    if "accuracy" not in table:
        return ["No cell trained within the largest budget."] * bool(len(table))
    met = table.dropna(subset="accuracy")
    tight, loose = met.iloc[0], met.iloc[-1]
    return [
        f"Within {tight.seconds:g} s a network, validation chose “{tight.usual_arm}”, which scored "
        f"{tight.accuracy:.3f}. Within {loose.seconds:g} s and {loose.growth:g} times the data, it "
        f"chose “{loose.usual_arm}”, which scored {loose.accuracy:.3f}."
    ]


def span(low: float, high: float, sign: str = "") -> str:
    return "no interval" if pd.isna(low) else f"95% interval {low:{sign}.3f} to {high:{sign}.3f}"


def listed(names: pd.Series, joint: str) -> str:
    *rest, last = (f"“{name}”" for name in names)
    return f"{', '.join(rest)} {joint} {last}" if rest else last
