"""Makes templates of calls. Alone, they are the classical detector that each report shows."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from jaxtyping import Float
from scipy import signal

from jaxaudio import parallel
from jaxaudio.detection import events, hearing, matching, material
from jaxaudio.detection.hearing import FRAMES_PER_PLACE, MARGIN, PLACES_PER_STEP, Grid
from jaxaudio.detection.matching import Template
from jaxaudio.detection.material import SCENE_FRAMES, Material, Taken
from jaxaudio.frontends.ear import BANDS

FOR_A_BASELINE, FOR_A_DETECTOR = 5, 12  # Of each class.
COPY = 0.75  # A correlation that little but the same kind of call has.
_MOST_PLACES = 2 * MARGIN * PLACES_PER_STEP - 2  # A longer call is matched by its beginning.
_LEAST_PLACES = 4
_LEAST_SCORE = 0.15
_SPARE_BANDS = 3


def of(own: Material) -> list[Template]:
    """Returns templates of the first calls of each class in each part. A steady sound has none."""
    firsts: dict[tuple[int, int], list[Taken]] = {}
    for taken in own.calls:
        for label in taken.labels:
            firsts.setdefault((label, own.parts[taken.stretch]), []).append(taken)
    most = max(FOR_A_BASELINE, FOR_A_DETECTOR // len({part for _, part in firsts}))
    wanted = [
        (taken, label, part, own.grid)
        for (label, part), calls in firsts.items()
        for taken in calls[:most]
        if own.bands[label] is not None
    ]
    return [*parallel.each(lambda row: _template(*row), wanted)]


def chosen(templates: Sequence[Template], parts: Sequence[int], most: int) -> list[Template]:
    """Returns at most so many of each class, taken from these parts in turn."""
    table = pd.DataFrame([(own.label, own.part) for own in templates], columns=["label", "part"])
    table = table[table.part.isin(parts)]
    in_turn = table.iloc[np.argsort(table.groupby(["label", "part"]).cumcount(), kind="stable")]
    return [templates[row] for row in in_turn.groupby("label").head(most).index]


def find(templates: Sequence[Template], contrast: Float[np.ndarray, "places bands"]) -> np.ndarray:
    """Returns an `events.EVENT` wherever a class's best template fits better than just beside."""
    found, fits = [np.zeros(0, events.EVENT)], matching.correlations(templates, contrast)
    labels, lengths, lows, highs = matching.sizes(templates)
    for label in np.unique(labels):
        own = np.flatnonzero(labels == label)
        best_fits, distance = fits[own].max(axis=0), np.median(lengths[own])
        peaks, _ = signal.find_peaks(best_fits, _LEAST_SCORE, distance=distance)
        best, rows = own[fits[own][:, peaks].argmax(axis=0)], np.zeros(len(peaks), events.EVENT)
        rows["start"], rows["label"] = peaks - lengths[best] // 2, label
        rows["stop"], rows["score"] = rows["start"] + lengths[best], best_fits[peaks]
        rows["low"], rows["high"] = lows[best] / BANDS, highs[best] / BANDS
        found.append(rows)
    return np.concatenate(found)


def _template(taken: Taken, label: int, part: int, grid: Grid) -> Template:
    """Hears a call in a bed of its own noise."""
    call, place = taken.call, FRAMES_PER_PLACE * grid.hop
    length = int(np.clip(round(len(call.clean) / place), _LEAST_PLACES, _MOST_PLACES))
    rest = np.concatenate([call.rest, call.rest[::-1]])
    wave = np.resize(rest, SCENE_FRAMES * grid.hop)
    wave += 1e-3 * call.clean.std() * np.random.default_rng(0).standard_normal(len(wave), "f")
    first = SCENE_FRAMES // FRAMES_PER_PLACE // 4
    clean = call.clean[: length * place]
    wave[first * place :][: len(clean)] += clean
    contrast = hearing.hear(grid, wave).contrast[first : first + length]
    ((*_, low, high, _),) = material.as_calls(0, 1, call, (label,), grid)
    bands = slice(
        max(int(low * BANDS) - _SPARE_BANDS, 0), min(int(high * BANDS) + _SPARE_BANDS, BANDS)
    )
    shape = contrast[:, bands].astype("f")
    shape -= shape.mean()
    return Template(label, shape / (np.linalg.norm(shape) + 1e-9), bands.start, part)
