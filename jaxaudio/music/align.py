"""Dynamic time warping of two sequences of features, in memory that grows with their length."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

Features = Float[np.ndarray, "_ features"]
LEAST_CONFIDENCE = 0.2
_COARSE_FRAMES, _RADIUS = 2000, 24  # The radius is in coarse frames.
_DIAGONAL = 1.5  # A diagonal step's cost, as a multiple. At 2, it would have no advantage.


class Alignment(NamedTuple):
    """A path through the two sequences.

    Attributes:
        confidence: How much of the cost of aligning with one played backwards is saved, 0 to 1.
    """

    path: Int[np.ndarray, "steps 2"]
    confidence: float


def unit(x: Features) -> Features:
    """Less their mean, which is all timbre, and of length 1, so that products are cosines."""
    centred = x - x.mean(axis=0)
    centred /= np.linalg.norm(centred, axis=1, keepdims=True) + 1e-9
    return centred


def pool(x: Features, factor: int) -> Features:
    starts = np.arange(0, len(x), factor)
    return unit(
        np.add.reduceat(x, starts) / np.diff(starts, append=len(x))[:, None].astype(x.dtype)
    )


def align(a: Features, b: Features) -> Alignment:
    """Aligns `unit` features: coarsely over all pairs of frames, then finely near that path."""
    factor = max(-(-max(len(a), len(b)) // _COARSE_FRAMES), 2)
    small_a, small_b = pool(a, factor), pool(b, factor)
    coarse, cost = warp(small_a, small_b)
    backwards = warp(small_a, small_b[::-1].copy())[1]
    rows = np.arange(len(a)) // factor
    first = np.searchsorted(coarse[:, 0], rows - _RADIUS)
    last = np.searchsorted(coarse[:, 0], rows + _RADIUS, "right") - 1
    columns = np.stack([coarse[first, 1] - _RADIUS, coarse[last, 1] + 1 + _RADIUS], axis=1)
    path, _ = warp(a, b, np.clip(factor * columns, 0, len(b)))
    return Alignment(path, float(np.clip(1 - cost / max(backwards, 1e-9), 0, 1)))


def warp(
    a: Features, b: Features, band: Int[np.ndarray, "rows 2"] | None = None
) -> tuple[Int[np.ndarray, "steps 2"], float]:
    """Returns the cheapest path from corner to corner, and its cost.

    Row i may use columns `band[i]`.
    """
    band = np.tile([0, len(b)], (len(a), 1)) if band is None else band
    # Column j's total is at j + 1, so that a diagonal step can read the one before the first.
    totals, moves = np.full(len(b) + 1, np.inf), []
    for i, (low, high) in enumerate(band):
        costs = 1 - (b[low:high] @ a[i]).astype(np.float64)
        down, diagonal = totals[low + 1 : high + 1] + costs, totals[low:high] + _DIAGONAL * costs
        if not i:
            diagonal[0] = costs[0]
        entering, along = np.minimum(down, diagonal), np.cumsum(costs)
        # Steps along the row depend on each other, but their best is a running minimum.
        best = np.minimum.accumulate(entering - along)
        moves.append(np.where(best < entering - along, 2, down < diagonal).astype(np.int8))
        totals[band[max(i - 1, 0), 0] : low + 1], totals[low + 1 : high + 1] = np.inf, best + along
    path = [(len(a) - 1, len(b) - 1)]
    while path[-1] != (0, 0):
        i, j = path[-1]
        path.append([(i - 1, j - 1), (i - 1, j), (i, j - 1)][moves[i][j - band[i, 0]]])
    return np.array(path[::-1]), float(totals[-1])


def time_map(path: Int[np.ndarray, "steps 2"]) -> Float[np.ndarray, " frames"]:
    """Returns for each frame of the first sequence the mean of its partners in the second."""
    return np.bincount(path[:, 0], path[:, 1]) / np.bincount(path[:, 0])
