"""Spectrogram cross-correlation. It is strict about a call's shape, where the ear is lenient."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float
from numpy.lib.stride_tricks import sliding_window_view

from jaxaudio.frontends.ear import BANDS

NOISE = 0.03  # Of the contrast's SD, so that an empty stretch matches nothing.


class Template(NamedTuple):
    """A call's contrast from its `first_band` up, with a mean of 0 and a length of 1."""

    label: int
    shape: Float[np.ndarray, "places own_bands"]
    first_band: int
    part: int = 0

    @property
    def bands(self) -> slice:
        return slice(self.first_band, self.first_band + self.shape.shape[1])


def as_arrays(templates: Sequence[Template]) -> dict[str, np.ndarray]:
    return {f"{own.label}/{own.first_band}/{n}": own.shape for n, own in enumerate(templates)}


def from_arrays(arrays: Mapping[str, np.ndarray]) -> list[Template]:
    numbers = {name: [*map(int, name.split("/"))] for name in sorted(arrays)}
    return [Template(label, arrays[name], first) for name, (label, first, _) in numbers.items()]


def correlations(
    templates: Sequence[Template], contrast: Float[np.ndarray, "places bands"]
) -> Float[np.ndarray, "templates places"]:
    """Returns Pearson's correlation with the stretch that has its middle at each place."""
    _, lengths, lows, highs = sizes(templates)
    places, margin = len(contrast), lengths.max(initial=0) // 2 + 1
    padded = np.zeros((BANDS, places + 2 * margin), np.float32)
    padded[:, margin:-margin] = contrast.T
    firsts, width = margin - lengths // 2, padded.shape[1]

    # Each row of a template meets every place. Read with rows one longer, the diagonals of that
    # matrix become its columns, whose sums are wanted.
    products, each = (
        np.zeros((len(templates), places), "f"),
        np.zeros(2 * margin * (width + 2), "f"),
    )
    for row, (own, first, length) in enumerate(zip(templates, firsts, lengths, strict=True)):
        np.matmul(own.shape, padded[own.bands], out=each[: length * width].reshape(length, width))
        diagonals = each[first:][: length * (width + 1)].reshape(length, width + 1)
        diagonals[:, :places].sum(axis=0, out=products[row])

    in_band = (lows[:, None] <= np.arange(BANDS)) & (np.arange(BANDS) < highs[:, None])
    rows, counts = np.arange(len(templates)), (lengths * (highs - lows))[:, None].astype("f")

    def sums(values: Float[np.ndarray, "bands padded"]) -> Float[np.ndarray, "templates places"]:
        totals = (in_band.astype("f") @ values).cumsum(axis=1, dtype=float)
        shifted = sliding_window_view(totals, places, axis=1)
        return (shifted[rows, firsts + lengths - 1] - shifted[rows, firsts - 1]).astype("f")

    spreads = (sums(padded**2) - sums(padded) ** 2 / counts).clip(0)
    return products / np.sqrt(spreads + counts * NOISE**2)


def sizes(templates: Sequence[Template]) -> np.ndarray:
    """Returns their labels, lengths, first bands, and the bands after their last."""
    each = [(own.label, len(own.shape), own.bands.start, own.bands.stop) for own in templates]
    return np.array(each, int).reshape(-1, 4).T
