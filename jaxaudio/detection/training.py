"""Trains a detector: a head for each seed and fold to score it, and one on all the data."""

import functools
import math
import time
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd

from jaxaudio import parallel, progress
from jaxaudio.detection import head, hidden, imaginary, lessons, material, scenes, templates, trial
from jaxaudio.detection.detector import Detector
from jaxaudio.detection.labelled import Fold, Labelled
from jaxaudio.detection.material import SCENE_FRAMES
from jaxaudio.detection.survey import Survey

_MOST_GROWTH = 4  # Of the scenes and the updates, with the number of classes.
_SCOUT_SHARE = 0.35  # Of the scenes and the updates, for the search for unmarked calls.
_TRIAL_SHARE = 0.5  # Simulated stretches, for each scene that is learned from.
_CLIPS_A_FOLD = 64
_LOST_CLIPS = 0.01
_NOISE_MARGIN = 2.0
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
        faintest: A window in which no class scores this has none of them.
    """

    detector: Detector
    stage: scenes.Stage
    partly: list[int]
    held_out: trial.Trial
    seconds: dict[tuple[int, str], float]
    faintest: float


def train(
    labelled: Labelled, folds: list[Fold], found: Survey, seeds: range, effort: Effort
) -> Trained:
    classes, parts = len(labelled.classes), sorted({part for f in folds for part in f.train})
    effort = effort.for_classes(classes)
    read, brief = material.read(labelled, found), effort.times(_SCOUT_SHARE)
    with progress.bar(
        "Making scenes", effort.scenes + brief.scenes * hidden.is_needed(read)
    ) as bar:
        searched = hidden.search(read, seeds[0], parts, *brief, bar.update)
        stage = scenes.stage(searched.material, effort.scenes)
        pool = lessons.pool(stage, seeds[0], parts, effort.scenes, advance=bar.update)

    @functools.cache
    def learn(seed: int, own: tuple[int, ...]) -> tuple[Detector, float]:
        began, chosen = time.perf_counter(), pool.of_only([*own])
        params = head.train(seed, pool.lessons, chosen, classes=classes, updates=effort.updates)
        shapes = templates.chosen(searched.templates, own, templates.FOR_A_DETECTOR)
        return Detector(found.grid, params, shapes), time.perf_counter() - began

    wanted = [(seed, tuple(fold.train)) for fold in folds for seed in seeds]
    wanted = [*dict.fromkeys([*wanted, (seeds[0], tuple(parts))])]
    with progress.bar("Training the detector", len(wanted)) as bar:
        for _ in parallel.each(lambda own: learn(*own), wanted):
            bar.update()

    trials, count = [], math.ceil(_TRIAL_SHARE * effort.scenes / len(folds))
    is_simulated = bool(trial.simulated_classes(stage.material))
    with progress.bar("Testing it", len(folds) * (1 + count * is_simulated)) as bar:
        for fold in folds:
            heads = {seed: learn(seed, tuple(fold.train))[0] for seed in seeds}
            if searched.partly and searched.scout:
                heads[trial.SCOUT] = searched.scout
            shapes = templates.chosen(searched.templates, fold.train, templates.FOR_A_BASELINE)
            own = trial.of_part(stage, fold.test, heads, shapes, count, bar.update)
            trials.append(
                trial.Trial(*(table.assign(fold=fold.name, part=fold.test) for table in own))
            )
            bar.update()

    final = learn(seeds[0], tuple(parts))[0]
    firsts = {f.test: learn(seeds[0], tuple(f.train))[0] for f in folds if f.test in parts}
    seconds = {(seed, f.name): learn(seed, tuple(f.train))[1] for f in folds for seed in seeds}
    held_out = _with_suspects(trial.joined(trials), searched.partly)
    return Trained(
        final, stage, searched.partly, held_out, seconds, _faintest(stage, final, firsts)
    )


def _with_suspects(own: trial.Trial, partly: list[int]) -> trial.Trial:
    """Makes unsure marks of what may be calls, for the classes that are marked in part."""
    is_scouts = own.events.seed == trial.SCOUT
    is_copy = (own.events.seed == trial.TEMPLATES) & (own.events.score >= templates.COPY)
    is_open = own.events.label.isin(partly) & (own.events.stretch >= 0)
    unsure = (
        own.events[is_open & (is_copy | (is_scouts & (own.events.score >= hidden.FAINT_SUSPECT)))]
        .assign(unsure=True)
        .reindex(columns=own.marks.columns)
    )
    marks = pd.concat([own.marks, unsure], ignore_index=True) if len(unsure) else own.marks
    return trial.Trial(own.stretches, own.events[~is_scouts], marks)


def _faintest(stage: scenes.Stage, final: Detector, by_part: Mapping[int, Detector]) -> float:
    """Returns a score that nearly every held-out clip reaches, and no imaginary noise does."""
    samples = SCENE_FRAMES * final.grid.hop

    def best(pair: tuple[Detector, np.ndarray]) -> float:
        wave = pair[1][:samples]
        return float(pair[0].best_scores(np.pad(wave, (0, samples - len(wave)))).max())

    clips = [
        (own, wave)
        for part, own in by_part.items()
        for wave in [*trial.clips_of(stage.material, part)][:_CLIPS_A_FOLD]
    ]
    noises = [(final, np.resize(wave, samples)) for wave in imaginary.sounds().noises[:24]]
    of_clips, of_noises = ([*parallel.each(best, own)] for own in (clips, noises))
    least = max(
        np.quantile(of_clips or [0], _LOST_CLIPS), _NOISE_MARGIN * np.quantile(of_noises, 0.9)
    )
    return float(np.clip(least, *_FAINTEST))
