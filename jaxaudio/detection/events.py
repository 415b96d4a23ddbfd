"""From a head's answers at each place to events, each with its own ends, band and score.

No threshold enters here. So any threshold can be tried later on the same events.
"""

import itertools
from collections.abc import Iterator

import numpy as np
from jaxtyping import Float
from scipy import signal
from scipy.special import expit, logit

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
Answers = Float[
    np.ndarray, "places classes 5"
]  # The fields of `head.Said`, and the best template's fit.
_LEAST_DIP = 0.4  # Of the lower of two cores, or they are one call.
_EDGE = 0.5  # A call ends where its chance has fallen to this share.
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
            self._take(int(np.flatnonzero(loudest < _EDGE * LEAST_SCORE).max(initial=0)))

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
    labels = np.flatnonzero(answers[..., 1].max(axis=0, initial=0) >= LEAST_SCORE)
    rows = [row for label in labels for row in _of_class(answers[:, label], int(label))]
    return np.array(rows, EVENT)


def _of_class(answers: Float[np.ndarray, "places 5"], label: int) -> Iterator[tuple]:
    """Yields an event around each clear peak of the cores, as far as the dips beside that."""
    present, core, low, high, fit = answers.T
    smooth = np.convolve(
        core, [0.25, 0.5, 0.25]
    )  # One longer at each end, so an end can be a peak.
    peaks, shapes = signal.find_peaks(smooth, height=LEAST_SCORE, prominence=0)
    peaks = peaks[shapes["prominences"] >= _LEAST_DIP * smooth[peaks]] - 1
    dips = [a + 1 + core[a + 1 : b].argmin() for a, b in itertools.pairwise(peaks)]
    for peak, first, end in zip(peaks, [0, *dips], [*dips, len(core)], strict=False):
        outside = first + np.flatnonzero(present[first:end] < _EDGE * present[peak])
        start = outside[outside < peak].max(initial=first - 1) + 1
        stop = outside[outside > peak].min(initial=end)
        weights = core[start:stop] + 1e-9
        chance = np.sqrt(smooth[peak + 1] * np.average(present[start:stop], weights=weights))
        rim = (stop - start) // 4
        score = _with_fit(float(chance), float(fit[start + rim : stop - rim].max()))
        band = np.average([low[start:stop], high[start:stop]], axis=1, weights=weights)
        yield start, stop, label, score, *np.sort(band.clip(0, 1))


def _with_fit(chance: float, fit: float) -> float:
    """Returns the mean of the head's opinion and the templates', if there are any, as a chance."""
    odds = logit(np.clip(chance, 1e-4, 1 - 1e-4))
    return expit(odds if np.isnan(fit) else (odds + _FIT_WEIGHT * (fit - _USUAL_FIT)) / 2)
