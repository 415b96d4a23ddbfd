"""Decides which replicas train next, so that no device idles while a replica waits."""

from collections.abc import Mapping, Sequence
from typing import TypeVar

T = TypeVar("T")


def candidates(unfinished: Sequence[T], size: int) -> Sequence[T]:
    """Returns those whose states must be at hand.

    That is a cohort's worth, or all if fewer than two cohorts are left.
    """
    return unfinished if len(unfinished) < 2 * size else unfinished[:size]


def turn(epochs_done: Mapping[T, int], size: int) -> list[T]:
    """Returns the candidates that are furthest behind.

    So the last ones take turns, and five networks on two cores last as long as two and a half.
    """
    return sorted(epochs_done, key=epochs_done.__getitem__)[:size]
