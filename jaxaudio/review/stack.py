"""One class's detections: which comes next in each queue, and what its sample shows so far."""

import functools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Bool, Int

from jaxaudio.review import queues
from jaxaudio.review.clips import Usual
from jaxaudio.survey import precision
from jaxaudio.survey.ledger import MEASURE

_HEADROOM = 1.6  # From the top of most of its detections' bands to that of the picture.
_ROWS_AT_ONCE = 4096


class Stack:
    """Its orders are each worked out when they are first asked for.

    Attributes:
        rows: With each one's `stratum` and `lot`, by its row in the table.
        chances: That each is right. They are its scores, until `learn` replaces them.
    """

    def __init__(
        self, rows: pd.DataFrame, paths: pd.Series, days: Callable[[pd.DataFrame], np.ndarray]
    ) -> None:
        self.label = rows.label.iloc[0]
        self.rows = rows.assign(
            stratum=precision.strata(rows.score.to_numpy()), lot=precision.lots(rows, paths)
        )
        self.chances = rows.score.to_numpy()
        some = rows.head(_ROWS_AT_ONCE)
        top_hz = _HEADROOM * some.high_hz.quantile(0.9)
        self.usual = Usual(float((some.end_s - some.start_s).median()), float(top_hz))
        self._days = functools.cache(functools.partial(days, rows))
        self._order = functools.cache(self._new_order)
        self._turns = functools.cache(lambda: queues.turns_in(self._order(MEASURE)))

    def learn(self, chances: pd.Series) -> None:
        """Reorders by the chances of some rows. All others come after those, by their scores."""
        others = chances.min() * self.rows.score / 2 - 1
        self.chances = chances.reindex(self.rows.index).fillna(others).to_numpy()
        self._order.cache_clear()

    def waiting(self, queue: str, verdicts: pd.DataFrame, least: float) -> Iterator[int]:
        """Yields a queue's rows that have no verdict, and at least that score."""
        is_open = self.rows.score.to_numpy() >= least
        is_open[self._places(verdicts.index)] = False
        if queue == queues.PRESENCE:
            is_open &= ~self._confirmed_days(verdicts)[self._days()]
        order = self._order(queue)
        for first in range(0, len(order), _ROWS_AT_ONCE):
            places = order[first : first + _ROWS_AT_ONCE]
            yield from self.rows.index[places[is_open[places]]].tolist()

    def passed(self, judged: list[int], others: list[int], least: float) -> list[int]:
        """Returns those rows of other queues that the sample passed on its way to the `judged`.

        They must join it, or it would lack just the kind of row that the other queue prefers.
        """
        places, turns = self._places(pd.Index(others)), self._turns()
        is_passed = turns[places] < turns[self._places(pd.Index(judged))].max(initial=0)
        is_passed &= self.rows.score.to_numpy()[places] >= least
        return self.rows.index[places[is_passed]].tolist()

    def example(self, verdicts: pd.DataFrame) -> Iterator[tuple[int, bool]]:
        """Yields rows that may stand for the class, best first, and whether each is confirmed."""
        for row in self.rows.score.iloc[self._confirmed(verdicts)].nlargest(_ROWS_AT_ONCE).index:
            yield int(row), True
        for row in self.waiting(queues.BEST, verdicts, 0.0):
            yield row, False

    def measured(self, verdicts: pd.DataFrame, wanted: float) -> dict[str, Any]:
        """Returns the precision by score, and the thresholds for the precision that is wanted."""
        states = precision.states(self.rows, verdicts)
        counts = precision.tally(self.rows.stratum.to_numpy(), states)
        within, upwards = precision.by_score(counts)

        def records(table: pd.DataFrame) -> list[dict[str, Any]]:
            own = table.reset_index(names="score").astype(object)
            return own.where(own.notna(), None).to_dict("records")

        return {
            "within": records(within),
            "upwards": records(upwards),
            "likely": precision.threshold(upwards, wanted),
            "certain": precision.threshold(upwards, wanted, "low"),
            "left_out": int(counts[..., precision.LEFT_OUT].sum()),
            "reviewed": len(self._places(verdicts.index)),
            "confirmed": len(self._confirmed(verdicts)),
        }

    def _new_order(self, queue: str) -> queues.Order:
        if queue == MEASURE:
            return queues.sample(self.rows.stratum.to_numpy(), self.rows.lot.to_numpy())
        if queue == queues.PRESENCE:
            return queues.best_of_each(self.chances, self._days())
        return (queues.best if queue == queues.BEST else queues.least_certain)(self.chances)

    def _places(self, rows: pd.Index) -> Int[np.ndarray, " own"]:
        places = self.rows.index.get_indexer(rows)
        return places[places >= 0]

    def _confirmed(self, verdicts: pd.DataFrame) -> Int[np.ndarray, " confirmed"]:
        return self._places(verdicts.index[verdicts.truth == self.label])

    def _confirmed_days(self, verdicts: pd.DataFrame) -> Bool[np.ndarray, " days"]:
        days = self._days()
        return np.bincount(days[self._confirmed(verdicts)], minlength=days.max() + 1) > 0
