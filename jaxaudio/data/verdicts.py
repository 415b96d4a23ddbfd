"""A detector's output is never truth, but for the rows that someone has confirmed."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

import pandas as pd

from jaxaudio.data import labels
from jaxaudio.errors import UserError

COLUMN = "verdict"
REMEDY = (
    "To use rows that you have checked, add a column verdict with yes, no, unsure or the right "
    "label. If all are right, delete the column of scores."
)
SCORES = r"(\w+_)?(score|confidence|probability|prob|logit)s?"
_YES, _NO = ("yes", "y", "true", "correct"), ("no", "n", "false", "wrong")


def are_guesses(columns: Mapping[str, Sequence[str]]) -> bool:
    """Says whether a table has a detector's scores, and no verdicts.

    A person's confidence is a word or a whole number, so only decimals count as scores.
    """
    scores = [cells for name, cells in columns.items() if re.fullmatch(SCORES, name)]
    is_scored = any(
        not len(cells)
        or any(re.fullmatch(r"-?\d*[.,]\d+(e-?\d+)?|\de-\d+", c, re.I) for c in cells)
        for cells in scores
    )
    return is_scored and COLUMN not in columns


def apply(path: Path, cells: pd.DataFrame, said: pd.Series) -> pd.Series:
    """Returns the labels that were `said`, as the verdicts leave them. No verdict means unsure."""
    cells = cells.loc[:, ~cells.columns.duplicated()]
    if are_guesses(cells.to_dict("list")):
        raise UserError(f"{path} has scores, so it is taken for a detector's guesses. {REMEDY}")
    if COLUMN not in cells:
        return said
    verdicts = cells[COLUMN]
    word = verdicts.str.casefold()
    if (numbers := word.isin(["0", "1"])).any():
        raise UserError(
            f"{path}, line {numbers.idxmax()}: the verdict {word[numbers].iloc[0]} could be an "
            "answer or a label. Write yes or no, and correct such a label in its own column."
        )
    relabelled = verdicts.mask(word == "", labels.UNSURE).mask(word.isin(_NO), labels.BACKGROUND)
    return said.where(word.isin(_YES), relabelled)
