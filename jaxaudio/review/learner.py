"""Learns from the verdicts so far: ridge regression on what the ear hears of each detection."""

import collections
import contextlib
import itertools
import math
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pandas as pd
import soxr
from jaxtyping import Bool, Float
from scipy.special import expit, logit
from sklearn.linear_model import LogisticRegression, RidgeCV

from jaxaudio import parallel
from jaxaudio.data import audio, channels
from jaxaudio.data.labels import UNSURE
from jaxaudio.detection import hearing, survey
from jaxaudio.detection.hearing import Grid
from jaxaudio.errors import UserError
from jaxaudio.models.ear import FEATURES
from jaxaudio.review.catalogue import Catalogue
from jaxaudio.review.clips import Span
from jaxaudio.review.stack import Stack
from jaxaudio.run import config, process

_MOST_ROWS = 1500  # Without a verdict, and with one.
_LEAST_OF_EACH = 2  # Right and wrong verdicts.
_CONTEXT_STEPS, _MOST_STEPS = 6, 48
_PENALTY = 0.3  # For features whose total variance is 1.
_TRUST = 0.3  # How far the verdicts may move the weights of the score and of the ear.


class Learner:
    """It learns one class, and remembers what it has heard of each detection."""

    def __init__(self, catalogue: Catalogue, stack: Stack) -> None:
        """Fits the ear's rate and hop to a detection's usual length, and to the top of its band."""
        process.set_up()
        self._catalogue, self._stack = catalogue, stack
        self._heard: dict[int, Float[np.ndarray, " features"]] = {}
        if (row := next(filter(catalogue.has_audio, stack.rows.index.tolist()), None)) is None:
            raise UserError(f"No recording with {stack.label} was found. Give --audio.")
        like = catalogue.span(row)
        with audio.naming(like.file), audio.opened(like.file) as sound:
            usual, rate = stack.usual.in_life(like, sound.recorder.expansion), sound.sample_rate
        rate = int(np.clip(np.nan_to_num(2 * usual.top_hz, nan=rate), rate / 500, rate))
        seconds, ear = usual.seconds or 1.0, config.load("default").detector.ear
        self._grid = Grid(rate, survey.nearest_hop(seconds, rate), 0.0, ear)
        self._steps = min(math.ceil(seconds * rate / self._grid.step), _MOST_STEPS)

    def fit(self, verdicts: pd.DataFrame) -> tuple[pd.Series, int]:
        """Returns the chances of the judged rows and the best others, and how many were judged."""
        scores, decided = self._stack.rows.score, verdicts.truth[verdicts.truth != UNSURE]
        is_right = decided == self._stack.label
        is_right = is_right[is_right | is_right.index.isin(scores.index)]
        is_right = is_right[self._hear(is_right.index[::-1])]
        if min(is_right.sum(), (~is_right).sum()) < _LEAST_OF_EACH:
            raise UserError(
                f"To learn, it needs {_LEAST_OF_EACH} confirmed and {_LEAST_OF_EACH} rejected "
                f"detections. It has {is_right.sum()} and {(~is_right).sum()}."
            )
        waiting = scores.drop(verdicts.index, errors="ignore").sort_values(ascending=False)
        rows = [*is_right.index, *self._hear(waiting.index)]
        features = np.stack([self._heard[row] for row in rows])
        # A row that was relabelled as this class has no score for it.
        own = scores.reindex(rows).fillna(scores.median()).to_numpy()
        return pd.Series(chances(features, own, is_right.to_numpy()), rows), len(is_right)

    def _hear(self, among: pd.Index) -> list[int]:
        """Returns the first `_MOST_ROWS` that have a recording, less any that cannot be read."""
        rows = [*itertools.islice(filter(self._catalogue.has_audio, among.tolist()), _MOST_ROWS)]
        by_file: dict[Path, dict[int, Span]] = collections.defaultdict(dict)
        for row in {*rows} - {*self._heard}:
            span = self._catalogue.span(row)
            by_file[span.file][row] = span
        for found in parallel.each(self._of_file, by_file.values()):
            self._heard |= found
        return [row for row in rows if row in self._heard]

    def _of_file(self, spans: Mapping[int, Span]) -> dict[int, Float[np.ndarray, " features"]]:
        grid, rows, found = self._grid, [*spans], {}
        samples = (self._steps + 2 * _CONTEXT_STEPS) * grid.step
        with contextlib.suppress(UserError), audio.opened(spans[rows[0]].file) as sound:
            own = [span.in_life(sound.recorder.expansion) for span in spans.values()]
            rate, length = sound.sample_rate, samples * sound.sample_rate // grid.sample_rate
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
