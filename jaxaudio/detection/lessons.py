"""Composes scenes and has the ear hear them. That is done once, for all the heads of a run."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import Bool, Int

from jaxaudio import parallel
from jaxaudio.detection import head, hearing, scenes
from jaxaudio.detection.labelled import CLIP
from jaxaudio.detection.material import SCENE_FRAMES
from jaxaudio.detection.scenes import Scene
from jaxaudio.detection.stage import MADE, Stage


class Pool(NamedTuple):
    """Heard scenes, and the parts that each one's calls and background are from."""

    lessons: head.Lessons
    parts: Int[np.ndarray, "scenes 2"]

    def of_only(self, parts: list[int]) -> Int[np.ndarray, " chosen"]:
        """Returns the scenes with no sound from any other part."""
        is_allowed: Bool[np.ndarray, "scenes 2"] = np.isin(self.parts, [*parts, MADE])
        return np.flatnonzero(is_allowed.all(axis=1))


def pool(
    stage: Stage,
    seed: int,
    parts: list[int],
    count: int,
    style: scenes.Style = scenes.LESSON,
    advance: Callable[[], object] = lambda: None,
) -> Pool:
    """Returns so many scenes, made from these parts. It calls `advance` after each."""
    material, grid = stage.material, stage.material.grid
    real = [
        piece
        for piece in material.pieces
        if material.parts[piece.stretch] in parts and material.kinds[piece.stretch] != CLIP
    ]
    plain = (real + stage.empty)[: int(style.plain_share * count)]

    def make(number: int) -> tuple[np.ndarray, np.ndarray, tuple[int, int]]:
        if number < len(plain):
            stretch = plain[number].stretch
            part = MADE if stretch == MADE else material.parts[stretch]
            scene = Scene(*scenes.looped(plain[number], grid.hop), (part, part))
        else:
            turn, place = divmod(number, len(parts))
            pair = parts[place], parts[(place + turn) % len(parts)]
            scene = scenes.compose(stage, np.random.default_rng([seed, number]), pair, style)
        return hearing.hear(grid, scene.wave).features, _padded(scene.calls), scene.parts

    made = []
    for own in parallel.each(make, range(count)):
        made.append(own)
        advance()
    heard, calls, pairs = zip(*made, strict=True)
    table = np.stack(calls)
    fields = {name: table[name] for name in head.CALL.names or ()}
    features = np.stack(heard)
    return Pool(jax.device_put(head.Lessons(features, fields)), np.array(pairs))


def _padded(calls: np.ndarray) -> np.ndarray:
    """Returns `head.MOST_CALLS` rows. If there are more, the end of the scene is not sure."""
    rows, calls = np.zeros(head.MOST_CALLS, head.CALL), np.sort(calls, order="start")
    rows[: len(calls)] = calls[: len(rows)]
    if len(calls) > len(rows):
        rows[-1] = rows[-1]["start"], SCENE_FRAMES, head.ANY, np.nan, np.nan, False
    return rows
