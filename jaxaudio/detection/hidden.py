"""Finds the calls that nobody marked, so that they are not taught as background.

Unlabelled recordings may hold some. So may annotated ones, if they were marked only in part. A
first head, which learns briefly and mostly in imaginary backgrounds, says where they may be,
and so do the templates.
"""

import dataclasses
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd

from jaxaudio import parallel
from jaxaudio.detection import events, head, hearing, lessons, matching, scenes, templates
from jaxaudio.detection.detector import Detector
from jaxaudio.detection.hearing import FRAMES_PER_PLACE
from jaxaudio.detection.labelled import ANNOTATED, UNLABELLED
from jaxaudio.detection.material import Material, Piece
from jaxaudio.detection.stage import prepare

_WARY = scenes.Style(made_share=0.5, plain_share=0.0)
_SUSPECT = 0.25  # The least score of what may be a call, in an unlabelled recording.
FAINT_SUSPECT = 0.05  # And where calls are known to be left unmarked.
_RIM = 2  # Places around it are in doubt too.
# A class is marked in part if, for each mark, so many unmarked events score as a typical mark does.
_PARTLY = 0.2
_MOST_CLASSES = 1 / 3  # If so many of the classes are, then all are.
_COPY = 2.0  # In place of a score, for what a template all but equals.


class Hidden(NamedTuple):
    """The material with the suspects as calls that are not sure.

    Attributes:
        partly: The numbers of the classes that seem to be marked only in part.
        templates: Of the material's calls.
        scout: The first head, if one was needed.
    """

    material: Material
    partly: list[int]
    templates: list[matching.Template]
    scout: Detector | None


def is_needed(material: Material) -> bool:
    return bool(np.isin(material.kinds, [ANNOTATED, UNLABELLED]).any())


def first_head(
    material: Material,
    seed: int,
    parts: list[int],
    count: int,
    updates: int,
    advance: Callable[[], object],
) -> Detector:
    """Trains a head on so many scenes of these parts. A few unmarked calls do it little harm."""
    pool = lessons.pool(prepare(material, count), seed, parts, count, _WARY, advance)
    classes = len(material.classes)
    params = head.train(seed, pool.lessons, np.arange(count), classes=classes, updates=updates)
    return Detector(material.grid, params)


def search(
    material: Material,
    seed: int,
    parts: list[int],
    count: int,
    updates: int,
    advance: Callable[[], object],
) -> Hidden:
    """Trains a `first_head`, and has it hear every piece."""
    shapes = templates.of(material)
    if not is_needed(material):
        return Hidden(material, [], shapes, None)
    scout = first_head(material, seed, parts, count, updates, advance)
    usable = templates.chosen(shapes, parts, templates.FOR_A_BASELINE)

    def hear(piece: Piece) -> np.ndarray:
        if material.kinds[piece.stretch] not in (ANNOTATED, UNLABELLED):
            return np.zeros(0, events.EVENT)
        heard = hearing.hear(material.grid, scenes.looped(piece, material.grid.hop)[0])
        places = -(-len(piece.wave) // (FRAMES_PER_PLACE * material.grid.hop))
        copies = templates.find(usable, heard.contrast[:places])
        copies = copies[copies["score"] >= templates.COPY]
        copies["score"] = _COPY
        return np.append(events.of_answers(scout.answers(heard.as_chunk())[:places]), copies)

    found = [*parallel.each(hear, material.pieces)]
    partly = _marked_in_part(material, found)
    pieces = []
    for piece, own in zip(material.pieces, found, strict=True):
        is_open = np.isin(own["label"], partly) & (own["score"] >= FAINT_SUSPECT)
        if material.kinds[piece.stretch] == UNLABELLED:
            is_open |= own["score"] >= _SUSPECT
        calls = np.append(
            piece.calls,
            _in_doubt(own[is_open & ~_is_marked(own, piece)]),
        )
        pieces.append(dataclasses.replace(piece, calls=calls))
    return Hidden(dataclasses.replace(material, pieces=pieces), partly, shapes, scout)


def _in_doubt(found: np.ndarray) -> np.ndarray:
    calls = np.zeros(len(found), head.CALL)
    calls["start"], calls["stop"] = found["start"] - _RIM, found["stop"] + _RIM
    calls["label"], calls["low"], calls["high"] = head.ANY, np.nan, np.nan
    return calls


def _is_marked(found: np.ndarray, piece: Piece, as_its_class: bool = False) -> np.ndarray:
    middles, calls = (found["start"] + found["stop"])[:, None] / 2, piece.calls
    is_inside = (calls["start"] <= middles) & (middles <= calls["stop"])
    if as_its_class:
        is_inside &= calls["sure"] & (calls["label"] == found["label"][:, None])
    return is_inside.any(axis=1)


def _marked_in_part(material: Material, found: list[np.ndarray]) -> list[int]:
    tables = [
        pd.DataFrame(own).assign(
            is_hit=_is_marked(own, piece, True), is_free=~_is_marked(own, piece)
        )
        for piece, own in zip(material.pieces, found, strict=True)
        if material.kinds[piece.stretch] == ANNOTATED
    ]
    if not tables:
        return []
    heard, calls = pd.concat(tables), material.labelled.calls
    marks = calls.label[calls.kind == ANNOTATED].value_counts()
    partly = []
    for label, name in enumerate(material.classes):
        own = heard[heard.label == label]
        hits = own.score[own.is_hit & (own.score < _COPY)]
        typical = max(hits.median(), 2 * _SUSPECT) if len(hits) else 1 - _SUSPECT
        free = own.score[own.is_free]
        alike = max((free == _COPY).sum(), free.between(typical, 1).sum())
        if alike > max(_PARTLY * min(marks.get(name, 0), len(hits)), 1):
            partly.append(label)
    return (
        [*range(len(material.classes))]
        if len(partly) >= _MOST_CLASSES * len(material.classes)
        else partly
    )
