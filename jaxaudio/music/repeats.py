"""Finds repeated sections as near-diagonal paths in a self-similarity matrix."""

import itertools
from typing import NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Float

from jaxaudio.music.align import Features, pool

MOST_FRAMES = 5000
_POOL = 4
_QUANTILE = 0.95
_LIMITS = (
    0.3,
    0.7,
)  # Noise hardly reaches the first; a piece that is all one loop passes the second.
_BEND, _DROP = 0.1, 2.0  # What a change of tempo costs, and how far a path may fall from its best.
_AGREEMENT = 0.7


class Match(NamedTuple):
    """Frames `start` to `stop` come again from `again` to `again_stop`."""

    start: int
    stop: int
    again: int
    again_stop: int
    gain: float


def similarity(x: Features) -> tuple[Float[np.ndarray, "n n"], int]:
    """Cosines between pooled frames, and how many frames each is."""
    factor = max(_POOL, -(-len(x) // MOST_FRAMES))
    pooled = pool(x, factor)
    return pooled @ pooled.T, factor


def threshold(cosines: Float[np.ndarray, "n n"], shortest: int) -> float:
    """Returns what few pairs of distant frames in this very piece reach."""
    step = -(-len(cosines) // 1000)
    sample = cosines[::step, ::step]
    distant = sample[np.triu_indices(len(sample), -(-shortest // step))]
    return float(np.clip(np.quantile(distant, _QUANTILE), *_LIMITS))


def matches(gains: Float[np.ndarray, "n n"], shortest: int) -> list[Match]:
    """Paths along which `gains` add up, at half to twice the tempo: a local alignment.

    Each lasts `shortest` frames or more, and lies as far from the main diagonal.
    """
    n = len(gains)
    columns = np.arange(n)
    # For the path that ends in each cell: its total, its best total, and the cells of its start
    # and its best, as row * n + column. Two columns of nothing come first.
    older, old = np.zeros((2, 4, n + 2))
    ends: dict[int, tuple[float, int]] = {}
    for i in range(n - shortest):
        steps = np.stack([old[:, 1:-1], older[:, 1:-1], old[:, :-2]])
        steps[1:, 0] -= _BEND
        total, best, start, peak = steps[steps[:, 0].argmax(axis=0), :, columns].T
        fresh = total <= 0
        start, best = np.where(fresh, i * n + columns, start), np.where(fresh, 0, best)
        total = np.maximum(total, 0) + gains[i]
        peak, best = np.where(total >= best, i * n + columns, peak), np.maximum(total, best)
        alive = (total > np.maximum(best - _DROP, 0)) & (columns >= i + shortest)
        long = np.minimum(i - start // n, columns - start % n) + 1 >= shortest
        for j in np.flatnonzero(alive & long & (total >= best)):
            ends[int(start[j])] = max(ends.get(int(start[j]), (0.0, 0)), (total[j], int(peak[j])))
        older, old = old, np.pad(np.stack([total, best, start, peak]) * alive, ((0, 0), (2, 0)))
    found = [
        Match(s // n, e // n + 1, s % n, e % n + 1, float(gain)) for s, (gain, e) in ends.items()
    ]
    return sorted(found, key=lambda match: -match.gain)


def patterns(found: list[Match]) -> pd.DataFrame:
    """Returns `pattern`, `start` and `stop`. Matches with a section in common are one pattern."""
    groups: list[list[tuple[int, int]]] = []
    for sections in map(_sections, found):
        alike = [
            g for g in groups if any(_overlap(a, b) >= _AGREEMENT for a in g for b in sections)
        ]
        merged: list[tuple[int, int]] = []
        for section in [s for group in (*alike, sections) for s in group]:
            if all(_overlap(section, kept) < 0.2 for kept in merged):
                merged.append(section)
        groups = [group for group in groups if group not in alike] + [merged]
    ordered = sorted(sorted(group) for group in groups if len(group) > 1)
    rows = [(number, *section) for number, group in enumerate(ordered, 1) for section in group]
    return pd.DataFrame(rows, columns=["pattern", "start", "stop"], dtype=int)


def _sections(match: Match) -> list[tuple[int, int]]:
    """Returns a match's sections. One that runs into its own repeat is several shorter ones."""
    period = match.again - match.start
    count = round((match.again_stop - match.start) / period)
    if match.stop <= match.again:
        return [(match.start, match.stop), (match.again, match.again_stop)]
    edges = np.minimum(match.start + period * np.arange(count + 1), match.again_stop).tolist()
    return [*itertools.pairwise(edges)]


def _overlap(a: tuple[int, int], b: tuple[int, int]) -> float:
    return (min(a[1], b[1]) - max(a[0], b[0])) / (max(a[1], b[1]) - min(a[0], b[0]))
