"""Has each fold's heads hear what was held out from them, and so does template matching.

Annotated recordings are heard whole. A class that has only clips is heard in a simulation: its
held-out calls, set into held-out backgrounds.
"""

import functools
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from jaxaudio import parallel
from jaxaudio.data import audio
from jaxaudio.detection import events, hearing, matching, scenes, scoring, survey, templates
from jaxaudio.detection.detector import Detector
from jaxaudio.detection.hearing import MARGIN, PLACES_PER_STEP, Heard, Wave
from jaxaudio.detection.labelled import ANNOTATED
from jaxaudio.detection.material import SCENE_FRAMES, Material
from jaxaudio.detection.stage import Stage

TEMPLATES, SCOUT = -1, -2  # In place of a seed.
_TIMES = ["start_s", "end_s"]


class Trial(NamedTuple):
    """What was heard. Times count from a stretch's start, and a `label` is a class's number.

    Attributes:
        stretches: Each one's `stretch`, `group` and `seconds`. A simulated one is negative.
        events: With the `seed` of the head that found each.
        marks: With each one's `loudness_db` above the noise in its class's band.
    """

    stretches: pd.DataFrame
    events: pd.DataFrame
    marks: pd.DataFrame


def joined(trials: Iterable[Trial]) -> Trial:
    def table(parts: tuple[pd.DataFrame, ...]) -> pd.DataFrame:
        return pd.concat([part for part in parts if len(part)] or parts[:1], ignore_index=True)

    return Trial(*map(table, zip(*trials, strict=True)))


def simulated_classes(material: Material) -> list[int]:
    calls = material.labelled.calls
    marked = set(calls.label[calls.kind == ANNOTATED])
    return [label for label, name in enumerate(material.classes) if name not in marked]


def of_part(
    stage: Stage,
    part: int,
    heads: Mapping[int, Detector],
    shapes: list[matching.Template],
    count: int,
    advance: Callable[[], object],
) -> list[Trial]:
    """Hears a part's annotated stretches, and so many simulated ones if any class needs them."""
    material, made_up = stage.material, simulated_classes(stage.material)
    listen = functools.partial(_listen, material, heads, shapes)
    stretches, all_marks = material.labelled
    by_stretch = dict([*all_marks.groupby("stretch")])
    trials = []
    for row in stretches[(stretches.kind == ANNOTATED) & (stretches.part == part)].itertuples():
        marks = _marks_of(material, row, by_stretch.get(row.Index, all_marks[:0]))
        with audio.naming(row.origin), audio.opened(row.file) as sound:
            blocks = (block for _, block, _ in sound.parts([(row.start, row.stop)]))
            found, marks = listen(
                hearing.along(material.grid, blocks, row.sample_rate, row.channel), marks
            )
        seconds, group = (row.stop - row.start) / row.sample_rate, f"{part} {row.group}"
        trials.append(_trial(row.Index, group, seconds, found[~found.label.isin(made_up)], marks))

    def simulate(number: int) -> Trial:
        made, grid = scene(stage, part, number), material.grid
        calls = made.calls[np.isin(made.calls["label"], made_up) | ~made.calls["sure"]]
        times = dict(
            zip(_TIMES, (calls[end] * grid.place_s for end in ("start", "stop")), strict=True)
        )
        marks = pd.DataFrame(times | {"label": calls["label"], "unsure": ~calls["sure"]})
        found, marks = listen([hearing.hear(grid, made.wave).as_chunk()], marks)
        seconds = SCENE_FRAMES * grid.hop / grid.sample_rate
        return _trial(number, str(part), seconds, found[found.label.isin(made_up)], marks)

    numbers = [-(part * count + turn + 1) for turn in range(count if made_up else 0)]
    for own in parallel.each(simulate, numbers):
        trials.append(own)
        advance()
    return trials


def scene(stage: Stage, part: int, number: int) -> scenes.Scene:
    """Returns a simulated stretch. It is the same for all seeds, so their scores are paired."""
    return scenes.compose(stage, np.random.default_rng([-number, 0, 1]), (part, part), scenes.TRIAL)


def sound(stage: Stage, row: Any, first_s: float, end_s: float) -> Wave:
    """Returns some of a stretch that was heard, at the grid's rate. `row` has its `part` too."""
    rate = stage.material.grid.sample_rate
    if row.stretch < 0:
        return scene(stage, row.part, row.stretch).wave[int(first_s * rate) : int(end_s * rate)]
    own = stage.material.labelled.stretches.loc[[row.stretch]]
    start, stop = ((own.start + at * own.sample_rate).astype(int) for at in (first_s, end_s))
    return survey.waves(own.assign(start=start, stop=stop), rate)[0]


def _trial(stretch: int, group: str, seconds: float, *tables: pd.DataFrame) -> Trial:
    about = pd.DataFrame({"stretch": [stretch], "group": group, "seconds": seconds})
    return Trial(about, *(table.assign(stretch=stretch) for table in tables))


def _marks_of(material: Material, stretch: Any, marks: pd.DataFrame) -> pd.DataFrame:
    within = marks.assign(start=marks.start - stretch.start, stop=marks.stop - stretch.start)
    marks = scoring.as_marks(within.assign(sample_rate=stretch.sample_rate))
    return marks.assign(label=pd.Index(material.classes).get_indexer(marks.label))


def _listen(
    material: Material,
    heads: Mapping[int, Detector],
    shapes: list[matching.Template],
    chunks: Iterable[Heard],
    marks: pd.DataFrame,
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Returns the events of every head and of the templates, and the marks with their loudness."""
    streams = {seed: events.Stream() for seed in heads}
    matched, first, margin = [np.zeros(0, events.EVENT)], 0, MARGIN * PLACES_PER_STEP
    spans = np.column_stack([marks[end] for end in _TIMES]) / material.grid.place_s
    labels, loudness = marks.label.to_numpy(), np.zeros(len(marks))
    for chunk in chunks:
        for seed, detector in heads.items():
            streams[seed].add(detector.answers(chunk))
        contrast = chunk.contrast
        own = events.moved(templates.find(shapes, contrast), first - margin)
        middles, end = (own["start"] + own["stop"]) / 2, first + len(contrast) - 2 * margin
        matched.append(own[(first <= middles) & (middles < end)])
        for mark in np.flatnonzero((spans[:, 0] < end) & (spans[:, 1] >= first) & (labels >= 0)):
            start, stop = (spans[mark] - first + margin).clip(0).astype(int)
            heard = contrast[start : stop + 1, material.ear_bands[labels[mark]]]
            loudness[mark] = max(loudness[mark], 10 * heard.max())
        first = end
    by_seed = {seed: stream.events() for seed, stream in streams.items()}
    by_seed[TEMPLATES] = np.concatenate(matched)
    every = np.concatenate([*by_seed.values()])
    columns = {
        "seed": np.repeat([*by_seed], [*map(len, by_seed.values())]),
        "start_s": every["start"] * material.grid.place_s,
        "end_s": every["stop"] * material.grid.place_s,
    }
    found = pd.DataFrame(columns | {name: every[name] for name in ("label", "score")})
    return found, marks.assign(loudness_db=loudness)


def clips_of(material: Material, part: int) -> Iterator[tuple[Wave, tuple[int, ...]]]:
    """Yields a part's clips as they are, and their labels. Of a long one, it is a piece."""
    pieces = {own.stretch: own.wave for own in material.pieces}
    for stretch, own in {own.stretch: own for own in material.calls}.items():
        if material.parts[stretch] == part:
            yield pieces.get(stretch, own.call.clean + own.call.rest), own.labels
