"""A trained detector, and its one pass along a recording."""

import dataclasses
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from jaxtyping import Float

from jaxaudio.detection import events, head, hearing, matching
from jaxaudio.detection.hearing import MARGIN, PLACES_PER_STEP, Grid, Heard, Wave
from jaxaudio.detection.matching import Template

# An event in a recording's own samples and hertz.
FOUND = np.dtype(
    [
        ("start", "<i8"),
        ("stop", "<i8"),
        ("label", "<i4"),
        ("score", "<f4"),
        ("low_hz", "<f4"),
        ("high_hz", "<f4"),
    ]
)


@dataclasses.dataclass(frozen=True, eq=False)
class Detector:
    """A head's weights, the grid on which it listens, and any templates that have a say."""

    grid: Grid
    params: Any
    templates: Sequence[Template] = ()

    def answers(self, chunk: Heard) -> events.Answers:
        """Returns the head's answers for a chunk of `hearing.along`, without its margins."""
        steps = len(chunk.features)
        room = hearing.chunk_steps(steps) - steps
        whole = np.pad(chunk.features, ((0, room), (0, 0))), np.pad(chunk.is_sounding, (0, room))
        inner = slice(MARGIN * PLACES_PER_STEP, (steps - MARGIN) * PLACES_PER_STEP)
        said = np.asarray(head.answers(self.params, *whole))[inner]
        fits = np.full(said.shape[:2], np.nan, np.float32)
        fits[:, [own.label for own in self.templates]] = 0
        is_heard = said[..., 1].max(axis=0) >= events.LEAST_SCORE
        if shapes := [own for own in self.templates if is_heard[own.label]]:
            each = matching.correlations(shapes, chunk.contrast)[:, inner]
            labels = np.array([own.label for own in shapes])
            for label in np.unique(labels):
                fits[:, label] = each[labels == label].max(axis=0)
        return np.dstack([said, fits])

    def events(self, chunks: Iterable[Heard]) -> np.ndarray:
        """Returns a recording's `events.EVENT`s, whatever their scores."""
        stream = events.Stream()
        for chunk in chunks:
            stream.add(self.answers(chunk))
        return stream.events()

    def best_scores(self, wave: Wave) -> Float[np.ndarray, " classes"]:
        """Returns the head's best chance for each class in a wave at the grid's rate."""
        said = np.asarray(head.answers(self.params, *hearing.of_clip(self.grid, wave)))
        return np.sqrt(said[..., 0] * said[..., 1]).max(axis=0)


def in_recording(found: np.ndarray, grid: Grid, sample_rate: int, frames: int) -> np.ndarray:
    """Returns `events.EVENT`s as `FOUND`, within a recording of so many frames."""
    rows, edges_hz = np.zeros(len(found), FOUND), grid.bands.edges_hz()
    for end in ("start", "stop"):
        rows[end] = np.round(found[end] * grid.place_s * sample_rate).clip(0, frames)
    for end in ("low", "high"):
        hz = np.interp(found[end], np.linspace(0, 1, len(edges_hz)), edges_hz)
        rows[f"{end}_hz"] = np.minimum(hz, sample_rate / 2)
    rows["label"], rows["score"] = found["label"], found["score"]
    return rows[rows["stop"] > rows["start"]]
