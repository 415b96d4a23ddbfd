"""The orders in which one class's detections come up. Each is an array of places among them."""

import numpy as np
import pandas as pd
from jaxtyping import Float, Int, UInt64

from jaxaudio.errors import UserError
from jaxaudio.survey.ledger import MEASURE

IMPROVE, PRESENCE, BEST = "improve", "presence", "best"
NAMES = (MEASURE, IMPROVE, PRESENCE, BEST)
Order = Int[np.ndarray, " rows"]


def check(name: str) -> None:
    if name not in NAMES:
        raise UserError(f"There is no queue {name!r}. Use {', '.join(NAMES)}.")


def sample(stratum: Int[np.ndarray, " rows"], lot: UInt64[np.ndarray, " rows"]) -> Order:
    """Takes each stratum's rows by their lots: one from each, then by the root of its size.

    That lies between equal samples, which suit precision by score, and proportional ones, which
    suit a count.
    """
    order = np.argsort(lot)
    turns = _turns(stratum[order])
    return order[np.argsort(turns / np.sqrt(np.bincount(stratum))[stratum[order]])]


def least_certain(chances: Float[np.ndarray, " rows"]) -> Order:
    return np.argsort(np.abs(chances - 0.5))


def best(chances: Float[np.ndarray, " rows"]) -> Order:
    return np.argsort(-chances)


def best_of_each(chances: Float[np.ndarray, " rows"], day: Int[np.ndarray, " rows"]) -> Order:
    """Takes the best of every site's every day, then the second best of each, and so on."""
    order = best(chances)
    return order[np.argsort(_turns(day[order]) * (day.max(initial=0) + 1) + day[order])]


def turns_in(order: Order) -> Int[np.ndarray, " rows"]:
    """Returns when each row comes up."""
    turns = np.empty_like(order)
    turns[order] = np.arange(len(order))
    return turns


def _turns(groups: Int[np.ndarray, " rows"]) -> Int[np.ndarray, " rows"]:
    """Returns how many of its own group come before each row."""
    return pd.Series(groups).groupby(groups, sort=False).cumcount().to_numpy()
