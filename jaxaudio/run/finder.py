"""A stored run's detector, ready for new audio."""

import dataclasses
import functools
from collections.abc import Iterable
from pathlib import Path

import jax
import numpy as np
import soxr
from jaxtyping import Float
from ml_collections import FrozenConfigDict
from scipy.special import logit

from jaxaudio import tasks
from jaxaudio.data import audio
from jaxaudio.data.wav import Samples
from jaxaudio.detection import detector, hearing, matching
from jaxaudio.detection.detector import Detector
from jaxaudio.run.decisions import Decision
from jaxaudio.run.listener import Waves
from jaxaudio.run.model import Model
from jaxaudio.storage import claims, files, manifests
from jaxaudio.storage.detectors import DetectorRun

_NEAREST = 1e-7  # To 0 or 1, of a score that is made a logit.


@dataclasses.dataclass(frozen=True, eq=False)
class Finder(Model):
    """It finds events in one pass. A window's scores are those of the events in it."""

    run: DetectorRun
    detector: Detector

    @property
    def sample_rate(self) -> int:
        return self.detector.grid.sample_rate

    @functools.cached_property
    def digest(self) -> str:
        """Tells it from any other. Two runs may have one manifest, if two releases trained them."""
        return manifests.digest([self.run.manifest, self.run.thresholds.threshold.tolist()])

    @functools.cached_property
    def faintest(self) -> Float[np.ndarray, " classes"]:
        """A window in which no class reaches its own has none of them."""
        return self.run.thresholds.faintest.to_numpy(float)

    def events(self, sound: audio.Sound, parts: Iterable[Samples], channel: int) -> np.ndarray:
        """Returns a recording's events as `detector.FOUND`, whatever their scores."""
        grid, rate = self.detector.grid, sound.sample_rate
        found = self.detector.events(hearing.along(grid, parts, rate, channel))
        return detector.in_recording(found, grid, rate, sound.decoder.frames)

    def decision_at(self, threshold: float | None, precision: float | None) -> Decision:
        if precision is None:
            return self.decision.with_threshold(threshold)
        from jaxaudio.detection import judging  # It is slow to import, and seldom needed.

        own = judging.final_thresholds(self.run.events, self.run.marks, self.classes, precision)
        return dataclasses.replace(self.decision, thresholds=own)

    def scores(self, waves: Waves) -> Float[np.ndarray, "windows classes"]:
        return np.stack([*map(self.detector.best_scores, self._on_grid(waves))])

    def logits(self, waves: Waves) -> Float[np.ndarray, "windows classes"]:
        return logit(self.scores(waves).astype(float).clip(_NEAREST, 1 - _NEAREST))

    def embeddings(self, waves: Waves) -> Float[np.ndarray, "windows dimensions"]:
        heard = (hearing.of_clip(self.detector.grid, wave) for wave in self._on_grid(waves))
        return np.stack([own.features.mean(axis=0, dtype=np.float32) for own in heard])

    def caveats(self) -> list[str]:
        if self.run.about["leads"]:
            return []
        return [
            "This run has heard only imaginary backgrounds. For fewer false detections, train "
            "again with --background and some of your own recordings."
        ]

    def _on_grid(self, waves: Waves) -> Float[np.ndarray, "windows own"]:
        own = np.asarray(waves, np.float32).T
        return soxr.resample(own, self.config.data.sample_rate, self.sample_rate).T


def of(workdir: Path, run: DetectorRun, config: FrozenConfigDict) -> Finder:
    """`config` must have come through `own_code.stored_config`, which checks the ear."""
    with files.intact(workdir / claims.RUN):
        grid = hearing.Grid(**run.about["grid"] | {"ear": config.detector.ear})
        classes, thresholds = run.about["classes"], run.thresholds.threshold.to_numpy(float)
        shapes = matching.from_arrays(run.templates)
    decision = Decision(tasks.of(several=True), classes, thresholds, gated=True)
    return Finder(config, decision, run, Detector(grid, jax.device_put(run.head), shapes))
