"""Finds a curve's peaks, as `scipy.signal.find_peaks` does.

Importing that takes as long as to hear half an hour of sound, and every `predict` would wait.
"""

import numpy as np
from jaxtyping import Float, Int


def tops(curve: Float[np.ndarray, " places"], least: float) -> Int[np.ndarray, " peaks"]:
    """Returns the local maxima that are at least so high. Of a flat one, it is the middle."""
    changes = np.flatnonzero(np.diff(curve))
    rises = curve[changes + 1] > curve[changes]
    turns = np.flatnonzero(rises[:-1] & ~rises[1:])
    middles = (changes[turns] + 1 + changes[turns + 1]) // 2
    return middles[curve[middles] >= least]


def prominences(
    curve: Float[np.ndarray, " places"], peaks: Int[np.ndarray, " peaks"]
) -> Float[np.ndarray, " peaks"]:
    """Returns how far the curve falls on both sides of each of its `tops` before it gets higher."""
    heights, valleys = curve[peaks], np.minimum.reduceat(curve, np.append(0, peaks))
    before = _lowest_since_higher(heights.tolist(), valleys[:-1].tolist())
    after = _lowest_since_higher(heights[::-1].tolist(), valleys[:0:-1].tolist())
    return heights - np.maximum(before, after[::-1])


def _lowest_since_higher(heights: list[float], valleys_before: list[float]) -> list[float]:
    found: list[float] = []
    unbeaten: list[tuple[float, float]] = []  # Peaks that no later one reaches, with their results.
    for height, lowest in zip(heights, valleys_before, strict=True):
        while unbeaten and unbeaten[-1][0] <= height:
            lowest = min(lowest, unbeaten.pop()[1])
        unbeaten.append((height, lowest))
        found.append(lowest)
    return found
