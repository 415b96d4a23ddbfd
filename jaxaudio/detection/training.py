"""Trains a detector: a head for each seed and fold to score it, and one on all the data."""

import math
import time
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Float
from scipy.special import expit, logit

from jaxaudio import parallel, progress
from jaxaudio.detection import head, hidden, imaginary, lessons, material, templates, trial
from jaxaudio.detection.detector import Detector
from jaxaudio.detection.labelled import CLIP, Fold, Labelled
from jaxaudio.detection.material import SCENE_FRAMES
from jaxaudio.detection.stage import Stage, prepare
from jaxaudio.detection.survey import Survey

_MOST_GROWTH = 4  # Of the scenes and the updates, with the number of classes.
_SCOUT_SHARE = 0.35  # Of the scenes and the updates, for the search for unmarked calls.
_TRIAL_SHARE = 0.5  # Simulated stretches, for each scene that is learned from.
_CLIPS_A_FOLD = 64
_LOST_CLIPS = 0.01
_NOISE_MARGIN = 1.5  # In log-odds.
_FAINTEST = (0.002, 0.5)


class Effort(NamedTuple):
    """The scenes to make, and the updates of each head, if there is one class."""

    scenes: int
    updates: int

    def times(self, factor: float) -> "Effort":
        return Effort(*(math.ceil(own * factor) for own in self))

    def for_classes(self, count: int) -> "Effort":
        return self.times(min(math.sqrt(count), _MOST_GROWTH))


class Trained(NamedTuple):
    """A detector, and how its folds did.

    Attributes:
        held_out: Each of its tables also has the `fold` and its `part`.
        seconds: Of training, by seed and fold.
        faintest: A window in which no class reaches its own has none of them.
    """

    detector: Detector
    stage: Stage
    partly: list[int]
    held_out: trial.Trial
    seconds: dict[tuple[int, str], float]
    faintest: Float[np.ndarray, " classes"]


def train(
    labelled: Labelled, folds: list[Fold], found: Survey, seeds: range, effort: Effort
) -> Trained:
    parts = sorted({part for fold in folds for part in fold.train})
    effort = effort.for_classes(len(labelled.classes))
    searched, stage, pool = _make_scenes(material.read(labelled, found), seeds[0], parts, effort)

    of_folds = {(seed, fold.name): (seed, *fold.train) for fold in folds for seed in seeds}
    of_all = (seeds[0], *parts)
    learned = _learn(searched, pool, [*dict.fromkeys([*of_folds.values(), of_all])], effort.updates)
    heads = {key: learned[lesson][0] for key, lesson in of_folds.items()}
    seconds = {key: learned[lesson][1] for key, lesson in of_folds.items()}

    held_out = _test(searched, stage, folds, heads, math.ceil(_TRIAL_SHARE * effort.scenes))
    final = learned[of_all][0]
    by_part = {fold.test: heads[seeds[0], fold.name] for fold in folds if fold.test in parts}
    faintest = _faintest(stage, final, by_part)
    return Trained(final, stage, searched.partly, held_out, seconds, faintest)


def _make_scenes(
    own: material.Material, seed: int, parts: list[int], effort: Effort
) -> tuple[hidden.Hidden, Stage, lessons.Pool]:
    brief = effort.times(_SCOUT_SHARE)
    total = effort.scenes + brief.scenes * hidden.is_needed(own)
    with progress.bar("Making scenes", total) as bar:
        searched = hidden.search(own, seed, parts, *brief, bar.update)
        stage = prepare(searched.material, effort.scenes)
        return searched, stage, lessons.pool(stage, seed, parts, effort.scenes, advance=bar.update)


def _learn(
    searched: hidden.Hidden, pool: lessons.Pool, wanted: list[tuple[int, ...]], updates: int
) -> dict[tuple[int, ...], tuple[Detector, float]]:
    """Returns a detector and its training time for each of `wanted`: a seed, then its parts."""
    grid, classes = searched.material.grid, len(searched.material.classes)

    def learn(lesson: tuple[int, ...]) -> tuple[Detector, float]:
        (seed, *parts), began = lesson, time.perf_counter()
        params = head.train(
            seed, pool.lessons, pool.of_only(parts), classes=classes, updates=updates
        )
        shapes = templates.chosen(searched.templates, parts, templates.FOR_A_DETECTOR)
        return Detector(grid, params, shapes), time.perf_counter() - began

    learned = {}
    with progress.bar("Training the detector", len(wanted)) as bar:
        for lesson, own in zip(wanted, parallel.each(learn, wanted), strict=True):
            learned[lesson] = own
            bar.update()
    return learned


def _test(
    searched: hidden.Hidden,
    stage: Stage,
    folds: list[Fold],
    heads: Mapping[tuple[int, str], Detector],
    simulated: int,
) -> trial.Trial:
    """Has each fold's heads hear its test part. All folds share so many `simulated` stretches."""
    trials, count = [], math.ceil(simulated / len(folds))
    total = len(folds) * (1 + count * bool(trial.simulated_classes(stage.material)))
    with progress.bar("Testing it", total) as bar:
        for fold in folds:
            by_seed = {seed: own for (seed, name), own in heads.items() if name == fold.name}
            if searched.partly and searched.scout:
                by_seed[trial.SCOUT] = searched.scout
            shapes = templates.chosen(searched.templates, fold.train, templates.FOR_A_BASELINE)
            learned = _learned(stage.material, fold)
            for heard in trial.of_part(stage, fold.test, by_seed, shapes, count, bar.update):
                tables = (
                    table.assign(fold=fold.name, part=fold.test) for table in _of(heard, learned)
                )
                trials.append(trial.Trial(*tables))
            bar.update()
    return _with_suspects(trial.joined(trials), searched.partly)


def _learned(own: material.Material, fold: Fold) -> list[int]:
    """Returns the numbers of the classes that a fold has calls to learn from."""
    calls = [taken for taken in own.calls if own.parts[taken.stretch] in fold.train]
    return sorted({label for taken in calls for label in taken.labels})


def _of(heard: trial.Trial, learned: list[int]) -> trial.Trial:
    """Makes the calls of other classes unsure. A head's errors on them are not the final head's."""
    marks, is_new = heard.marks, ~heard.marks.label.isin(learned) & ~heard.marks.unsure
    marks = marks.assign(label=marks.label.mask(is_new, head.ANY), unsure=marks.unsure | is_new)
    return heard._replace(marks=marks)


def _with_suspects(own: trial.Trial, partly: list[int]) -> trial.Trial:
    """Makes unsure marks of what may be calls, for the classes that are marked in part."""
    events, is_scouts = own.events, own.events.seed == trial.SCOUT
    is_copy = (events.seed == trial.TEMPLATES) & (events.score >= templates.COPY)
    is_suspect = is_copy | (is_scouts & (events.score >= hidden.FAINT_SUSPECT))
    suspects = events[is_suspect & events.label.isin(partly) & (events.stretch >= 0)]
    unsure = suspects.assign(unsure=True).reindex(columns=own.marks.columns)
    marks = pd.concat([own.marks, unsure], ignore_index=True) if len(unsure) else own.marks
    return trial.Trial(own.stretches, events[~is_scouts], marks)


def _faintest(
    stage: Stage, final: Detector, by_part: Mapping[int, Detector]
) -> Float[np.ndarray, " classes"]:
    """Returns for each class a score that nearly all held-out clips reach, and noise does not.

    If a class's own clips score no more than noise, as rain may, then half of them still reach it.
    """
    classes, samples = len(stage.material.classes), SCENE_FRAMES * final.grid.hop
    if (stage.material.kinds != CLIP).any():  # With a background, no classifier is asked.
        return np.zeros(classes)

    def scores(pair: tuple[Detector, np.ndarray]) -> np.ndarray:
        wave = pair[1][:samples]
        return pair[0].best_scores(np.pad(wave, (0, samples - len(wave))))

    clips = [
        (own, wave, np.isin(range(classes), labels))
        for part, own in by_part.items()
        for wave, labels in [*trial.clips_of(stage.material, part)][:_CLIPS_A_FOLD]
    ]
    of_clips = np.stack([*parallel.each(scores, (clip[:2] for clip in clips))])
    is_own = np.stack([own for *_, own in clips])
    typical = pd.DataFrame(of_clips).where(is_own).median().fillna(1).to_numpy()
    # A window's sudden ends mislead most, so they fall at several places in a step.
    lengths = samples // 4 - np.arange(4) * final.grid.step // 4
    noises = [wave[length:][:length] for wave in imaginary.plain(samples) for length in lengths]
    loudest = np.max([*parallel.each(final.best_scores, noises)], axis=0)
    of_noise = expit(logit(loudest) + _NOISE_MARGIN)
    of_all = np.clip(np.quantile(of_clips.max(axis=1), _LOST_CLIPS), *_FAINTEST)
    return np.maximum(of_all, np.minimum(of_noise, typical))
