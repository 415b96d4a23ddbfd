"""The error that a user can fix, as opposed to a bug."""

from collections.abc import Sequence

_MOST_LISTED = 10


class UserError(ValueError):
    """Bad input. The message names the file, row or key, and the remedy."""


def raise_all(problems: Sequence[str]) -> None:
    """Raises one error for all the problems, if any, so that they can be fixed in one go."""
    if len(problems) == 1:
        raise UserError(problems[0])
    if problems:
        lines = [f"{len(problems)} problems:", *problems[:_MOST_LISTED]]
        if len(problems) > _MOST_LISTED:
            lines.append(f"and {len(problems) - _MOST_LISTED} more.")
        raise UserError("\n  ".join(lines))
