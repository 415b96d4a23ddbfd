"""From a head's answers at each place to events, each with its own ends, band and score.

No threshold enters here. So any threshold can be tried later on the same events.
"""

import itertools
from typing import Any

import numpy as np
from jaxtyping import Float, Int
from scipy.special import expit, logit

from jaxaudio.detection import peaks

# Times are in places, and the band is in shares of the bands.
EVENT = np.dtype(
    [
        ("start", "f8"),
        ("stop", "f8"),
        ("label", "i4"),
        ("score", "f4"),
        ("low", "f4"),
        ("high", "f4"),
    ]
)
LEAST_SCORE = 0.01  # A core with a lower chance is no event.
# The fields of `head.Said`, and the best template's fit.
Answers = Float[np.ndarray, "places classes 5"]
Places = Float[np.ndarray, " places"]
LEAST_DIP = 0.4  # Of the lower of two cores, or they are one call.
EDGE = 0.5  # A call ends where its chance has fallen to this share.
LULL = EDGE * LEAST_SCORE  # Where no chance reaches this, a recording may be cut.
LEAST_CHANCE = 1e-4  # The head is never taken to be surer than this, either way.
_USUAL_FIT, _FIT_WEIGHT = 0.5, 14.0  # From a template's correlation to log-odds.
_MOST_HELD = 2**15  # Places. An event that goes on for longer is cut in two.


class Stream:
    """Collects the events in a recording's answers, holding only those since the last lull."""

    def __init__(self) -> None:
        self._found, self._first = [np.zeros(0, EVENT)], 0
        self._held: Answers | None = None

    def add(self, answers: Answers) -> None:
        held = answers if self._held is None else np.concatenate([self._held, answers])
        self._held, loudest = held, held[..., :2].max(axis=(1, 2))
        if len(held) > _MOST_HELD:
            self._take(len(held) // 2 + int(loudest[len(held) // 2 :].argmin()))
        else:
            self._take(int(np.flatnonzero(loudest < LULL).max(initial=0)))

    def events(self) -> np.ndarray:
        """Returns all of them, once the recording has ended."""
        self._take(0 if self._held is None else len(self._held))
        return np.sort(np.concatenate(self._found), order=["start", "label"])

    def _take(self, count: int) -> None:
        if count and self._held is not None:
            self._found.append(moved(of_answers(self._held[:count]), self._first))
            self._first, self._held = self._first + count, self._held[count:]


def moved(events: np.ndarray, places: int) -> np.ndarray:
    later = events.copy()
    later["start"] += places
    later["stop"] += places
    return later


def in_windows(
    events: np.ndarray, starts: np.ndarray, stops: np.ndarray, classes: int
) -> Float[np.ndarray, "windows classes"]:
    """Returns the best score of the events that lie half in each window, or that fill half of it.

    The windows are in order, and in the same unit of time as the events.
    """
    firsts = np.searchsorted(stops, events["start"], "right")
    counts = np.maximum(np.searchsorted(starts, events["stop"]) - firsts, 0)
    own = events.repeat(counts)
    window = np.arange(len(own)) + (firsts - counts.cumsum() + counts).repeat(counts)
    starts, stops, scores = starts[window], stops[window], np.zeros((len(starts), classes), "f")
    shared = np.minimum(own["stop"], stops) - np.maximum(own["start"], starts)
    counted = 2 * shared >= np.minimum(own["stop"] - own["start"], stops - starts)
    np.maximum.at(scores, (window[counted], own["label"][counted]), own["score"][counted])
    return scores


def of_answers(answers: Answers) -> np.ndarray:
    """Returns an event around each clear peak of a class's cores, as far as the dips beside it."""
    labels = np.flatnonzero(answers[..., 1].max(axis=0, initial=0) >= LEAST_SCORE)
    # The classes' places follow each other, with two empty ones between them.
    rows = np.pad(answers[:, labels].T, ((0, 0), (0, 0), (1, 1))).astype(float)
    (present, core, low, high, fit), length = rows.reshape(len(rows), -1), rows.shape[2]
    smooth = np.convolve(np.append(core, 0), [0.25, 0.5, 0.25])[1 : len(core) + 1]
    if not len(tops := peaks.tops(smooth, LEAST_SCORE)):
        return np.zeros(0, EVENT)
    tops = tops[peaks.prominences(smooth, tops) >= LEAST_DIP * smooth[tops]]
    starts, stops = _ends(present, core, tops, length)

    def over(join: np.ufunc, values: np.ndarray, rim: Any = 0) -> np.ndarray:
        return join.reduceat(values, np.column_stack([starts + rim, stops - rim]).ravel())[::2]

    def mean(values: np.ndarray) -> np.ndarray:
        return over(np.add, values * (core + 1e-9)) / over(np.add, core + 1e-9)

    found, (row, place) = np.zeros(len(tops), EVENT), np.divmod(starts, length)
    found["start"], found["stop"], found["label"] = (
        place - 1,
        place - 1 + stops - starts,
        labels[row],
    )
    chances = np.sqrt(smooth[tops] * mean(present))
    found["score"] = _with_fit(chances, over(np.maximum, fit, (stops - starts) // 4))
    found["low"], found["high"] = np.sort(np.clip([mean(low), mean(high)], 0, 1), axis=0)
    return found


def _ends(
    present: Places, core: Places, tops: Int[np.ndarray, " events"], length: int
) -> tuple[Int[np.ndarray, " events"], Int[np.ndarray, " events"]]:
    """Returns where each event starts and stops. Each class has `length` places."""
    dips = np.array([a + 1 + core[a + 1 : b].argmin() for a, b in itertools.pairwise(tops)], int)
    class_starts = tops // length * length
    is_first = np.append(True, np.diff(class_starts) > 0)
    firsts = np.where(is_first, class_starts + 1, np.append(0, dips))
    ends = np.where(np.roll(is_first, -1), class_starts + length - 1, np.append(dips, 0))
    levels = present[tops].repeat(np.diff([0, *firsts[1:], len(present)]))
    outside = np.concatenate([[-1], np.flatnonzero(present < EDGE * levels), [len(present)]])
    after = np.searchsorted(outside, tops)
    return np.maximum(outside[after - 1] + 1, firsts), np.minimum(outside[after], ends)


def _with_fit(chances: np.ndarray, fits: np.ndarray) -> np.ndarray:
    """Returns the mean of the head's opinion and the templates', if there are any, as a chance."""
    odds = logit(np.clip(chances, LEAST_CHANCE, 1 - LEAST_CHANCE))
    return expit(np.where(np.isnan(fits), odds, joined_odds(odds, fits)))


def joined_odds(odds: Any, fits: Any) -> Any:
    """Returns the mean of the head's log-odds and those of a template's fit, in NumPy or in JAX."""
    return (odds + _FIT_WEIGHT * (fits - _USUAL_FIT)) / 2
