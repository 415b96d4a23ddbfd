"""Finds recordings that are copies or excerpts of each other, by their prints.

Shapes of neighbouring peaks are sorted, which brings together the few pairs that are worth a
comparison. So the time grows with the audio, and not with the number of pairs.
"""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from jaxtyping import Int
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from jaxaudio.data.prints import BINS, Print

Numbers = Int[np.ndarray, " _"]
# A shape stays within one strip of bins, so that a copy at a lower rate still has it.
_STRIP_EDGES = np.array([14, 28, 56, 84])
_PEAKS_IN_A_SHAPE = 4
_PARTNERS = 4  # Of each shape, among those like it. Copies of copies still join one group.
_LAGS = 2**20  # More than twice the frames of any print.
# A pair is compared if two shapes agree on its lag, or more if both prints have many.
_SHAPES_PER_VOTE = 100
_ENOUGH_VOTES = 3
_LEAST_OVERLAP = 0.4  # Of the shorter one. Two calls that were cut out may share their margins.
_LEAST_SHARE = 0.3  # Of the peaks where two recordings overlap. Chance gives about 0.05.
_MARGIN = 1.5  # Times the root of their number, which asks more of a short overlap.
# The shared peaks must lie in so many frames and bins, as those of a beep or its edge do not.
_LEAST_SPREAD = 6


def originals(prints: Mapping[str, Print]) -> pd.Series:
    """Returns, for each print's key, the first key among it and its copies."""
    keys = pd.Series(sorted(prints), dtype=str)
    first, second = pairs([prints[key] for key in keys])
    graph = coo_array((np.ones(len(first)), (first, second)), shape=(len(keys), len(keys)))
    sets = connected_components(graph, directed=False)[1]
    return keys.groupby(sets).transform("first").set_axis(keys)


def copied(clips: pd.DataFrame, originals: pd.Series) -> pd.DataFrame:
    """Returns the `path` of each file whose sound an earlier file has too, and that `other`'s.

    Files whose very samples are the same are left out, as a clip's `sound` tells those.
    """
    files = clips.drop_duplicates("file_digest")
    files = files[files.sound.isna() | ~files.sound.duplicated()]
    by_original = files.groupby(files.file_digest.map(originals))
    firsts = by_original[["path", "label"]].transform("first")
    found = files[["path", "label"]].assign(other=firsts.path, other_label=firsts.label)
    return found[by_original.cumcount() > 0]


def pairs(prints: Sequence[Print]) -> tuple[Numbers, Numbers]:
    """Returns the places of pairs that are copies: not all pairs, but enough to link each set."""
    found = [
        (first, second)
        for first, second, lag in _candidates(prints)
        if are_copies(prints[first], prints[second], lag)
    ]
    first, second = np.array(found, int).reshape(-1, 2).T
    return first, second


def are_copies(first: Print, second: Print, lag: int) -> bool:
    """Says whether two prints share their peaks, if the second is moved so many frames later."""
    second = second + lag * BINS
    start, stop = max(first[0], second[0]), min(first[-1], second[-1])
    if stop - start < _LEAST_OVERLAP * min(np.ptp(first), np.ptp(second)):
        return False
    top_bin = min((first % BINS).max(), (second % BINS).max())
    first, second = (
        own[(start <= own) & (own <= stop) & (own % BINS <= top_bin)] for own in (first, second)
    )
    # Frames seldom fall at the same samples in both, so a peak may move by one.
    shared = first[np.isin(first, np.concatenate([second - BINS, second, second + BINS]))]
    possible = np.sqrt(len(first) * len(second))
    is_spread = min(len(np.unique(own)) for own in np.divmod(shared, BINS)) >= _LEAST_SPREAD
    return is_spread and bool(len(shared) >= _LEAST_SHARE * possible + _MARGIN * np.sqrt(possible))


def _candidates(prints: Sequence[Print]) -> list[tuple[int, int, int]]:
    """Returns pairs of places that have shapes in common, with the lag that most of those have."""
    if len(prints) < 2:
        return []
    shapes, frames = zip(*map(_shapes, prints), strict=True)
    sizes = np.array([*map(len, shapes)])
    first, second, lag = _votes(np.concatenate(shapes), np.concatenate(frames), sizes)
    # Most votes are chance, and alone. Sorting one number for each finds those fastest.
    marks = (first * np.int64(len(prints)) + second) * _LAGS + lag % _LAGS
    marks, votes = np.unique(marks, return_counts=True)
    pair, lag = np.divmod(marks[votes > 1], _LAGS)
    first, second = np.divmod(pair, len(prints))
    lag = np.where(lag < _LAGS // 2, lag, lag - _LAGS)
    table = pd.DataFrame({"a": first, "b": second, "lag": lag, "votes": votes[votes > 1]})
    needed = np.minimum(np.minimum(sizes[first], sizes[second]) / _SHAPES_PER_VOTE, _ENOUGH_VOTES)
    best = table[table.votes >= needed].sort_values("votes", ascending=False, kind="stable")
    return [*best.drop_duplicates(["a", "b"])[["a", "b", "lag"]].itertuples(False, None)]


def _votes(shapes: Numbers, frames: Numbers, sizes: Numbers) -> list[Numbers]:
    """Returns, for shapes that are alike, the places of their two prints and the lag between."""
    order = np.argsort(shapes, kind="stable")
    owners = np.repeat(np.arange(len(sizes), dtype=np.int32), sizes)
    shapes, frames, owners = shapes[order], frames[order], owners[order]
    votes = []
    for step in range(1, _PARTNERS + 1):
        (at,) = np.nonzero((shapes[step:] == shapes[:-step]) & (owners[step:] != owners[:-step]))
        votes.append((owners[at], owners[at + step], frames[at] - frames[at + step]))
    return [*map(np.concatenate, zip(*votes, strict=True))]


def _shapes(peaks: Print) -> tuple[Numbers, Numbers]:
    """Returns a number for each run of peaks in a strip, and the frame where that run starts."""
    strips = np.searchsorted(_STRIP_EDGES, peaks % BINS, "right")
    order = np.argsort(strips, kind="stable")
    (frames, bins), strips = np.divmod(peaks[order], BINS), strips[order]
    count = max(len(peaks) - _PEAKS_IN_A_SHAPE + 1, 0)
    shapes = bins[:count].astype(np.int64)
    for turn in range(1, _PEAKS_IN_A_SHAPE):
        later = slice(turn, turn + count)
        shapes = (shapes * BINS + bins[later]) * 256 + (frames[later] - frames[:count]) % 256
    is_whole = strips[:count] == strips[_PEAKS_IN_A_SHAPE - 1 :][:count]
    return shapes[is_whole], frames[:count][is_whole].astype(np.int32)
