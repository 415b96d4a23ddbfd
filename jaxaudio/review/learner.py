"""Learns from the verdicts so far: ridge regression on what the ear hears of each detection."""

import collections
import contextlib
import math
from collections.abc import Mapping

import numpy as np
import soxr
from jaxtyping import Bool, Float
from scipy.special import expit, logit
from sklearn.linear_model import LogisticRegression, RidgeCV

from jaxaudio import parallel
from jaxaudio.data import audio, channels
from jaxaudio.detection import hearing, survey
from jaxaudio.detection.hearing import Grid
from jaxaudio.errors import UserError
from jaxaudio.models.ear import FEATURES
from jaxaudio.review.clips import Span, Usual
from jaxaudio.run import config, process

_CONTEXT_STEPS, _MOST_STEPS = 6, 48
_PENALTY = 0.3  # For features whose total variance is 1.
_TRUST = 0.3  # How far the verdicts may move the weights of the score and of the ear.


class Learner:
    """It remembers what it has heard of one class's detections, by their rows."""

    def __init__(self, like: Span, usual: Usual) -> None:
        """Fits the ear's rate and hop to a detection's usual length, and to the top of its band."""
        process.set_up()
        with audio.naming(like.file), audio.opened(like.file) as sound:
            usual, rate = usual.in_life(like, sound.recorder.expansion), sound.sample_rate
        rate = int(np.clip(np.nan_to_num(2 * usual.top_hz, nan=rate), rate / 500, rate))
        seconds = usual.seconds or 1.0
        ear = config.load("default").detector.ear
        self._grid = Grid(rate, survey.nearest_hop(seconds, rate), 0.0, ear)
        self._steps = min(math.ceil(seconds * rate / self._grid.step), _MOST_STEPS)
        self.heard: dict[int, Float[np.ndarray, " features"]] = {}

    def hear(self, spans: Mapping[int, Span]) -> None:
        """Adds those that it has not heard, unless their recording cannot be read."""
        by_file = collections.defaultdict(list)
        for row in spans.keys() - self.heard.keys():
            by_file[spans[row].file].append(row)
        for found in parallel.each(
            self._of_file, ({r: spans[r] for r in own} for own in by_file.values())
        ):
            self.heard |= found

    def _of_file(self, spans: Mapping[int, Span]) -> dict[int, Float[np.ndarray, " features"]]:
        grid, rows, found = self._grid, [*spans], {}
        samples = (self._steps + 2 * _CONTEXT_STEPS) * grid.step
        with contextlib.suppress(UserError), audio.opened(spans[rows[0]].file) as sound:
            rate, own = (
                sound.sample_rate,
                [s.in_life(sound.recorder.expansion) for s in spans.values()],
            )
            length = samples * rate // grid.sample_rate
            starts = [int(((span.start_s + span.end_s) * rate - length) / 2) for span in own]
            for place, part in sound.stretches([(max(at, 0), at + length) for at in starts]):
                wave = np.pad(channels.mono(part, own[place].channel), (max(-starts[place], 0), 0))
                wave = soxr.resample(wave, rate, grid.sample_rate)[:samples]
                heard = hearing.hear(grid, np.pad(wave, (0, samples - len(wave))))
                found[rows[place]] = _summary(heard.features[_CONTEXT_STEPS:-_CONTEXT_STEPS])
        return found


def _summary(features: Float[np.ndarray, "steps features"]) -> Float[np.ndarray, " summary"]:
    pooled = np.stack([features.mean(axis=0, dtype=np.float32), features.max(axis=0)])
    parts = [part.ravel() for part in np.split(pooled, [FEATURES, 2 * FEATURES], axis=1)]
    return np.concatenate([part / (np.linalg.norm(part) + 1e-9) for part in parts])


def chances(
    features: Float[np.ndarray, "rows features"],
    scores: Float[np.ndarray, " rows"],
    is_right: Bool[np.ndarray, " judged"],
) -> Float[np.ndarray, " rows"]:
    """Returns the chance that each row is right. The first rows are those with verdicts.

    The detector's score and the ear's opinion are weighed by how well each foretold the verdicts,
    the ear's having been fitted without the verdict in question.
    """
    judged = len(is_right)
    x = features - features.mean(axis=0)
    x /= np.sqrt((x**2).sum(axis=1).mean()) + 1e-9
    aims = np.where(is_right, 1 / is_right.mean(), -1 / (1 - is_right.mean())) / 2
    ridge = RidgeCV([_PENALTY], fit_intercept=False, store_cv_results=True, scoring="r2")
    opinions = ridge.fit(x[:judged], aims).predict(x)
    opinions[:judged] = ridge.cv_results_[:, 0]
    both = np.column_stack([logit(scores.clip(1e-4, 1 - 1e-4)), opinions])
    both = both / (both.std(axis=0) + 1e-9)
    # Their sum costs the least weight, so that few verdicts count both alike.
    mixed = np.column_stack([both.sum(axis=1), _TRUST * (both[:, 0] - both[:, 1])])
    fitted = LogisticRegression().fit(mixed[:judged], is_right)
    weights = np.maximum(fitted.coef_[0], [0.1, -np.inf])
    return expit(mixed @ weights + fitted.intercept_[0])
