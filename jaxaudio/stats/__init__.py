"""Intervals and tests that allow for the luck of both recordings and seeds.

See docs/reference/statistics.md.
"""

from jaxaudio.stats.luck import LEVEL, Estimate
from jaxaudio.stats.scores import average_precision, estimate, mean_average_precision
from jaxaudio.stats.testing import compare, holm

__all__ = [
    "LEVEL",
    "Estimate",
    "average_precision",
    "compare",
    "estimate",
    "holm",
    "mean_average_precision",
]
