"""The simulation's figures for accuracy, from many more trials.

python -m tests.studies.balanced [TRIALS]

Where all groups and all folds are of one size, a score's luck has a closed form. That is many
times quicker than `luck.measure`, and a test shows that the two give the same intervals.
"""

import sys

import numpy as np
import pandas as pd

from jaxaudio.stats import luck
from tests.studies.simulation import WORLDS, World, coverage, margins

_HARDEST = {"200 recordings, unsteady training, 1 seed": World(200, 2, 5, 1, network_sd=0.5)}


def measure(scores, folds):
    """`scores` are by seed and group. The groups are dealt to the folds in turn."""
    (seeds, groups), pulls = scores.shape, (scores - scores.mean()) / scores.size
    networks = seeds * folds
    of_groups = (pulls.sum(axis=0) ** 2).sum()
    of_networks = (pulls.reshape(seeds, -1, folds).sum(axis=1) ** 2).sum()
    seen = 1 - 1 / groups - 1 / networks + 1 / scores.size
    both = (of_groups + of_networks - (pulls**2).sum()) / seen
    by_group, by_network = of_groups / (1 - 1 / groups), of_networks / (1 - 1 / networks)
    return luck.Luck(by_group, by_network, both - by_group, np.nan, groups - 1, networks - 1)


def rates(world, trials):
    rng, found, plain, tests = np.random.default_rng(0), [], [], []
    shape, clips = (world.seeds, world.groups, -1), world.groups * world.clips_per_group
    for _ in range(trials):
        _, each = margins(rng, world, gains=(0, 0, 0.5))
        own, *others = ((margin > 0).reshape(shape).mean(axis=2) for margin in each)
        measured = measure(own, world.folds)
        found.append(luck.of_share(pd.Series(own.mean(axis=1)), measured, float(clips)))
        plain.append(own.mean() + np.array([0, -1.96, 1.96]) * measured.variance**0.5)
        gains = [other - own for other in others]
        tests.append([abs(gain.mean()) > measure(gain, world.folds).margin() for gain in gains])
    without_t = coverage(plain, world.accuracy())
    return (
        coverage(found, world.accuracy())
        | dict(zip(["false_alarms", "power"], np.mean(tests, axis=0), strict=True))
        | {f"{name}_without_t": value for name, value in without_t.items()}
    )


def main(trials="10000"):
    rows = {name: rates(world, int(trials)) for name, world in (WORLDS | _HARDEST).items()}
    print(pd.DataFrame(rows).T.round(3).to_string())


if __name__ == "__main__":
    main(*sys.argv[1:])
