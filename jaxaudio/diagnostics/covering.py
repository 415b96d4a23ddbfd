"""Covering numbers: how many balls of one radius it takes to hold a set of points.

Copies that an augmentation adds need more balls only if they land somewhere new. So the ratio of
the counts without and with them is 1 where a representation absorbs the augmentation, and small
where the copies are news to it (Sokolić, Giryes, Sapiro and Rodrigues, 2017).
"""

import numpy as np
import pandas as pd
from jaxtyping import Float, Int
from scipy.spatial import distance

Points = Float[np.ndarray, "_ features"]

RADII = np.geomspace(1 / 8, 2, 13)  # In median distances between the original points.
_SATURATED = 0.8


def greedy_radii(points: Points) -> Float[np.ndarray, " centres"]:
    """Returns how far the farthest point is from the first k + 1 centres.

    Each centre is the farthest point in its turn.
    """
    distances = distance.squareform(distance.pdist(points))
    nearest, radii = distances[0], []
    for _ in points:
        radii.append(nearest.max())
        nearest = np.minimum(nearest, distances[nearest.argmax()])
    return np.array(radii)


def counts(
    greedy: Float[np.ndarray, " centres"], radii: Float[np.ndarray, " radii"]
) -> Int[np.ndarray, " radii"]:
    """Returns for each radius a count between the covering numbers at it and at half of it."""
    return 1 + (greedy > radii[:, None]).sum(axis=1)


def ratios(originals: Points, copies: Points) -> pd.DataFrame:
    """Returns the counts and their `ratio` by radius, or no rows if most of the originals coincide.

    A row is `saturated` where nearly every original has its own ball, so that the ratio only counts
    copies. The `headline` row has the radius at which half as many balls hold the originals.
    """
    unit = np.median(distance.pdist(originals))
    plain, grown = greedy_radii(originals), greedy_radii(np.concatenate([originals, copies]))
    radii = np.append(RADII * unit, plain[len(originals) // 2 - 1])[: None if unit else 0]
    table = pd.DataFrame({"plain": counts(plain, radii), "augmented": counts(grown, radii)})
    return table.assign(
        radius=radii / unit,
        ratio=table.plain / table.augmented,
        root_ratio=np.sqrt(table.plain / table.augmented),
        saturated=table.plain >= _SATURATED * len(originals),
        headline=table.index == len(RADII),
    )
