"""A detector's output is never truth, but for the rows that someone has confirmed."""

import re
from collections.abc import Mapping, Sequence

from jaxaudio.data import columns, labels, sheets
from jaxaudio.errors import UserError

REMEDY = (
    "To use rows that you have checked, add a column verdict with yes, no, unsure or the right "
    "label. If all are right, delete the column of scores."
)
_COLUMN = "verdict"
_SCORE = r"-?\d*[.,]\d+(e-?\d+)? ?%?|\de-\d+|\d+ ?%"
_YES = ("yes", "y", "true", "correct", "ok", "tp")
_NO = ("no", "n", "false", "wrong", "incorrect", "fp")
_MEANINGS = {
    **dict.fromkeys(_NO, labels.BACKGROUND),
    **dict.fromkeys(["", "na", "n/a", "nan", "maybe", "not sure"], labels.UNSURE),
}
_AMBIGUOUS = ("0", "1", "x", "-", "+")


def are_guesses(cells: Mapping[str, Sequence[str]]) -> bool:
    """Says whether a table has a detector's scores, and no verdicts.

    A person's confidence is a word or a whole number, so only decimals count as scores.
    """
    scores = [cells[name] for name in columns.matching(columns.SCORES, cells)]
    is_score = re.compile(_SCORE, re.IGNORECASE).fullmatch
    return _COLUMN not in cells and any(not own or any(map(is_score, own)) for own in scores)


def apply(sheet: sheets.Sheet, said: Sequence[str]) -> list[str]:
    """Returns the labels that were `said`, as the verdicts leave them. No verdict means unsure."""
    if are_guesses(sheet.cells):
        raise UserError(f"{sheet.path} has scores, so holds a detector's guesses. {REMEDY}")
    if _COLUMN not in sheet.cells:
        return [*said]
    found = []
    for line, label, verdict in zip(sheet.lines, said, sheet.cells[_COLUMN], strict=True):
        try:
            found.append(meaning(verdict, label))
        except ValueError as error:
            raise UserError(f"{sheet.path}, line {line}: {error}") from error
    return found


def rejected(sheet: sheets.Sheet) -> list[str | None]:
    """Returns the label of each row whose verdict is no. Such a row may hold another class."""
    pairs = zip(sheet.cells["label"], sheet.cells[_COLUMN], strict=True)
    return [
        labels.spelled(label) if verdict.casefold().rstrip(".!") in _NO else None
        for label, verdict in pairs
    ]


def meaning(verdict: str, label: str) -> str:
    """Returns the label that a verdict leaves a row with."""
    word = verdict.casefold().rstrip(".!")
    if word in _AMBIGUOUS:
        raise ValueError(
            f"the verdict {verdict!r} could be an answer or a label. Write yes or no, and correct "
            "such a label in its own column."
        )
    return label if word in _YES else _MEANINGS.get(word, verdict)


def is_an_answer(label: str) -> bool:
    """Says whether a label would not be read as one, if it stood as a verdict."""
    return label.casefold().rstrip(".!") in (*_YES, *_MEANINGS, *_AMBIGUOUS)
