"""Spectrogram cross-correlation. By itself it is the classical detector that each report shows.

It also has a say in our detector's scores, since it is strict about a call's shape where the ear
is lenient.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Float
from numpy.lib.stride_tricks import sliding_window_view
from scipy import signal

from jaxaudio import parallel
from jaxaudio.detection import events, hearing, material
from jaxaudio.detection.hearing import FRAMES_PER_PLACE, MARGIN, PLACES_PER_STEP, Grid
from jaxaudio.detection.material import SCENE_FRAMES, Material, Taken
from jaxaudio.frontends.ear import BANDS

FOR_A_BASELINE, FOR_A_DETECTOR = 5, 12  # Of each class.
COPY = 0.75  # A correlation that little but the same kind of call has.
_MOST_PLACES = 2 * MARGIN * PLACES_PER_STEP - 2  # A longer call is matched by its beginning.
_LEAST_PLACES = 4
_LEAST_SCORE = 0.15
_SPARE_BANDS = 3
_NOISE = 0.03  # Of the contrast's SD, so that an empty stretch matches nothing.


class Template(NamedTuple):
    """A call's contrast from its `first_band` up, with a mean of 0 and a length of 1."""

    label: int
    shape: Float[np.ndarray, "places own_bands"]
    first_band: int
    part: int = 0

    @property
    def bands(self) -> slice:
        return slice(self.first_band, self.first_band + self.shape.shape[1])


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


def as_arrays(templates: Sequence[Template]) -> dict[str, np.ndarray]:
    return {f"{own.label}/{own.first_band}/{n}": own.shape for n, own in enumerate(templates)}


def from_arrays(arrays: Mapping[str, np.ndarray]) -> list[Template]:
    numbers = {name: [*map(int, name.split("/"))] for name in sorted(arrays)}
    return [Template(label, arrays[name], first) for name, (label, first, _) in numbers.items()]


def find(templates: Sequence[Template], contrast: Float[np.ndarray, "places bands"]) -> np.ndarray:
    """Returns an `events.EVENT` wherever a class's best template fits better than just beside."""
    rows = []
    for label in {template.label for template in templates}:
        own = [template for template in templates if template.label == label]
        fits = correlations(own, contrast)
        lengths = np.array([len(template.shape) for template in own])
        peaks, _ = signal.find_peaks(fits.max(axis=0), _LEAST_SCORE, distance=np.median(lengths))
        for peak, best in zip(peaks, fits[:, peaks].argmax(axis=0), strict=True):
            start, bands = peak - lengths[best] // 2, own[best].bands
            band = bands.start / BANDS, bands.stop / BANDS
            rows.append((start, start + lengths[best], label, fits[best, peak], *band))
    return np.array(rows, events.EVENT)


def correlations(
    templates: Sequence[Template], contrast: Float[np.ndarray, "places bands"]
) -> Float[np.ndarray, "templates places"]:
    """Returns Pearson's correlation with the stretch that has its middle at each place."""
    lengths, widths = np.array([own.shape.shape for own in templates]).T[..., None]
    padded = np.pad(contrast.T, ((0, 0), (_MOST_PLACES, _MOST_PLACES)))
    products, in_band = np.zeros((len(templates), len(contrast))), np.zeros((len(templates), BANDS))
    for row, own in enumerate(templates):
        length, first = len(own.shape), _MOST_PLACES - len(own.shape) // 2
        each = own.shape @ padded[own.bands, first : first + len(contrast) + length - 1]
        products[row] = np.einsum("iij->j", sliding_window_view(each, len(contrast), axis=1))
        in_band[row, own.bands] = 1

    firsts = np.arange(len(contrast)) + _MOST_PLACES - lengths // 2 - 1

    def means(values: Float[np.ndarray, "bands padded"]) -> Float[np.ndarray, "templates places"]:
        totals = in_band @ values.cumsum(axis=1, dtype=float)
        before, after = (np.take_along_axis(totals, at, 1) for at in (firsts, firsts + lengths))
        return (after - before) / (lengths * widths)

    variances = (means(padded**2) - means(padded) ** 2).clip(0)
    return products / np.sqrt(lengths * widths * (variances + _NOISE**2))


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
