"""How often intervals cover the truth, and how often identical settings are called different.

.venv/bin/python -m tests.studies.simulation
"""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.stats import norm

from jaxaudio import stats


class World(NamedTuple):
    """A clip is right if the sum of its skill, its lucks and unit noise is positive."""

    groups: int
    clips_per_group: int
    folds: int
    seeds: int
    group_sd: float = 0.7
    network_sd: float = 0.2
    skill: float = 0.8

    def accuracy(self):
        # The ones are the clip's difficulty and the noise; 0.3 is a network's luck on a group.
        variance = 1 + 1 + 0.3**2 + self.group_sd**2 + self.network_sd**2
        return norm.cdf(self.skill / np.sqrt(variance))


WORLDS = {
    "6 speakers, 2 seeds": World(6, 100, 6, 2),
    "200 recordings, 2 seeds": World(200, 2, 5, 2),
    "200 recordings, 10 seeds": World(200, 2, 5, 10),
    "200 recordings, 1 seed": World(200, 2, 5, 1),
    "erratic training, 2 seeds": World(200, 2, 5, 2, network_sd=1.0),
    "one split, 5 speakers, 3 seeds": World(5, 100, 1, 3),
    "96% accuracy, 2 seeds": World(100, 2, 5, 2, skill=2.9),
}


def predictions(rng, world, gains=(0,)):
    """A table for each setting. They share the clips, and differ in skill by their `gains`."""
    shape = world.seeds, world.groups, world.clips_per_group
    seed, group, _ = np.indices(shape).reshape(3, -1)
    fold, label = group % world.folds, group % 3
    shared = rng.normal(0, world.group_sd, (world.groups, 1)) + rng.standard_normal(shape[1:])
    tables = {}
    for name, gain in enumerate(gains):
        luck = (shared + rng.normal(0, 0.3, (*shape[:2], 1)) + rng.standard_normal(shape)).ravel()
        luck += rng.normal(0, world.network_sd, (world.seeds, world.folds))[seed, fold]
        wrong = (label + rng.integers(1, 3, len(label))) % 3
        predicted = np.where(world.skill + gain + luck > 0, label, wrong)
        columns = {"seed": seed, "fold": fold, "group": group, "label": label}
        tables[str(name)] = pd.DataFrame(columns | {"predicted": predicted})
    return tables


def rates(world, trials):
    rng, rows = np.random.default_rng(0), []
    for _ in range(trials):
        tables = predictions(rng, world, gains=(0, 0, 0.5))
        found = stats.estimate(tables["0"])["accuracy"]
        same, better = (stats.compare({k: tables[k] for k in ks}).p[0] for ks in ("01", "02"))
        covered = found.low <= world.accuracy() <= found.high
        rows.append((covered, same < 0.05, better < 0.05, found.high - found.low, found.mean))
    table = pd.DataFrame(rows, columns=["covered", "false_alarms", "power", "width", "mean"])
    return table.mean()[:-1].to_dict() | {"ideal_width": 2 * 1.96 * table["mean"].std()}


if __name__ == "__main__":
    table = pd.DataFrame({name: rates(world, 500) for name, world in WORLDS.items()})
    print(table.T.round(3).to_string())
