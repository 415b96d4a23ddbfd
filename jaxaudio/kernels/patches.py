"""Chooses the size of the patches that the C++ kernel cuts its input into (`patches.h`).

Any size gives the same output. Large patches share more of the work at their edges; small ones
stay in cache, and leave fewer lanes idle in a small input.
"""

import functools
import math
from typing import NamedTuple

_MOST_CELLS = 48
_CACHE_BYTES = 2**19  # The second-level cache of a modest core.


class Patch(NamedTuple):
    """`rows` rows of `across` cells of four positions. The winners of all patches fill `words`."""

    cycles: float
    rows: int
    across: int
    words: int


@functools.cache
def choose(x: tuple[int, ...], w: tuple[int, ...], pool: tuple[int, int], lanes: int) -> Patch:
    """Returns the patch that a rough count of cycles favours, for these shapes of x and w."""
    batch, height, width, inputs = x
    kernel_h, _, _, outputs = w
    pool_h, pool_w = pool
    # The positions that lie in whole windows. The kernel is 3 wide.
    used_h = (height - kernel_h + 1) // pool_h * pool_h
    used_w = (width - 2) // pool_w * pool_w
    weights = kernel_h * inputs * outputs

    def patch(rows: int, across: int) -> Patch:
        patches = batch * math.ceil(used_h / rows) * math.ceil(used_w / (4 * across))
        groups = math.ceil(patches / lanes)
        cells = rows * across
        windows = 4 * cells // (pool_h * pool_w)
        read = (rows + kernel_h - 1) * math.ceil((4 * across + 2) * inputs / lanes) * lanes
        written = rows // pool_h * math.ceil(4 * across // pool_w * outputs / lanes) * lanes
        cycles = 1000.0 + 100 * outputs + 14 * written + cells * (10 * weights + 45 * outputs)
        if inputs == 1:
            cycles += 14 * read
        else:  # Also the transforms, and what each block of products costs to begin and end.
            cycles += 35 * read + weights * (10 + 4 * math.ceil(cells / 6))
            cached = 4 * lanes * (2.5 * read + 6 * cells * outputs)
            cycles *= max(cached / _CACHE_BYTES, 1) ** 0.25
        words = groups * lanes * windows * math.ceil(outputs / 4)
        return Patch(groups * cycles, rows, across, words)

    least = math.lcm(4, pool_w) // 4
    return min(
        patch(rows, across)
        for rows in range(pool_h, max(_MOST_CELLS, pool_h) + 1, pool_h)
        for across in range(least, max(_MOST_CELLS // rows, least) + 1, least)
    )
