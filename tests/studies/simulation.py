"""How often intervals cover the truth, and how often identical settings are called different.

python -m tests.studies.simulation
"""

import sys
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.stats import norm

from jaxaudio import stats
from jaxaudio.detection import intervals
from jaxaudio.stats import pooling
from jaxaudio.studies import race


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
    "20 sites, 3 seeds": World(20, 20, 5, 3),
    "one split, 40 sites, 3 seeds": World(40, 10, 1, 3),
    "96% accuracy, 2 seeds": World(100, 2, 5, 2, skill=2.9),
}


def margins(rng, world, gains=(0,)):
    """The clips' keys, and for each setting how far it gets each right. They share the clips."""
    shape = world.seeds, world.groups, world.clips_per_group
    seed, group, _ = np.indices(shape).reshape(3, -1)
    fold, each = group % world.folds, []
    shared = rng.normal(0, world.group_sd, (world.groups, 1)) + rng.standard_normal(shape[1:])
    for gain in gains:
        luck = (shared + rng.normal(0, 0.3, (*shape[:2], 1)) + rng.standard_normal(shape)).ravel()
        luck += rng.normal(0, world.network_sd, (world.seeds, world.folds))[seed, fold]
        each.append(world.skill + gain + luck)
    return pd.DataFrame({"seed": seed, "fold": fold, "group": group}), each


def predictions(rng, world, gains=(0,)):
    """A table for each setting. They differ in skill by their `gains`."""
    keys, each = margins(rng, world, gains)
    label, tables = keys.group % 3, {}
    for name, margin in enumerate(each):
        wrong = (label + rng.integers(1, 3, len(label))) % 3
        tables[str(name)] = keys.assign(label=label, predicted=np.where(margin > 0, label, wrong))
    return tables


def coverage(found, truth=None):
    """Without a closed form, the truth is the mean of all the trials' estimates."""
    mean, low, high = np.array([own[:3] for own in found]).T
    truth = mean.mean() if truth is None else truth
    covered = np.mean((low <= truth) & (truth <= high))
    return {"covered": covered, "width": np.mean(high - low) / (2 * 1.96 * mean.std())}


def rates(world, trials):
    rng, found, tests = np.random.default_rng(0), [], []
    for _ in range(trials):
        tables = predictions(rng, world, gains=(0, 0, 0.5))
        found.append(stats.estimate(tables["0"]))
        tests.append([stats.compare(tables, [("0", other)]).p[0] < 0.05 for other in "12"])
    of_f1 = coverage([own["macro_f1"] for own in found])
    return (
        coverage([own["accuracy"] for own in found], world.accuracy())
        | dict(zip(["false_alarms", "power"], np.mean(tests, axis=0), strict=True))
        | {f"macro_f1_{name}": value for name, value in of_f1.items()}
    )


def mean_average_precision(rng, world):
    """Each of three classes is in a third of the clips, whose scores are their margins."""
    keys, each = margins(rng, world, gains=(0, 0, 0))
    truth = np.tile(rng.random((len(keys) // world.seeds, 3)) < 1 / 3, (world.seeds, 1))
    scores = np.where(truth, 1, -1) * np.transpose(each)
    networks = keys.groupby(["seed", "fold"]).indices
    tested = {
        k: (truth[rows], scores[rows], keys.group.values[rows]) for k, rows in networks.items()
    }
    return stats.mean_average_precision(tested)[0]


def event_scores(rng, world):
    """Recordings differ in their calls, in how hard those are, and in what is taken for them."""
    keys, (margin,) = margins(rng, world)
    shares = rng.uniform(0.2, 1, (world.groups, 1))
    is_call = np.tile(
        (rng.random((world.groups, world.clips_per_group)) < shares).ravel(), world.seeds
    )
    rows = keys.assign(stretch=keys.group, score=1.0, threshold=0.5, is_right=is_call)
    events = rows[np.where(is_call, margin > 0, margin < 0)]
    stretches = rows.drop_duplicates("stretch")[["stretch", "group", "fold"]].assign(seconds=600.0)
    return intervals.estimate(events, rows[is_call], stretches, int(is_call.sum()))


def other_scores(world, trials):
    rng = np.random.default_rng(0)
    events = [event_scores(rng, world) for _ in range(trials)]
    found = {name: [own[name] for own in events] for name in intervals.METRICS}
    found["mean_average_precision"] = [mean_average_precision(rng, world) for _ in range(trials)]
    return {name: coverage(own) for name, own in found.items()}


def pooled(between_sd, trials):
    """Sets of four kinds, in which a setting gains nothing on average, and then about 0.04.

    One kind is so easy that its differences are small and sure. Simulating a set is slow, so each
    is used in many pools. The two equal settings may change places.
    """
    rng, found = np.random.default_rng(0), {}
    worlds = [World(100, 2, 5, 2), World(6, 50, 6, 2), World(20, 10, 5, 2)]
    worlds.append(World(100, 8, 5, 2, skill=3.2))

    def one_set(world):
        own = rng.normal(0, between_sd)
        tables = predictions(rng, world, gains=(-own / 2, own / 2, own / 2 + 0.2))
        return stats.compare(tables, [("1", "0"), ("2", "0")])[["difference", "low", "high"]]

    bank = np.array([[one_set(world) for _ in range(trials // 4)] for world in worlds])
    for sets in 4, 6, 12:
        wins = []
        for _ in range(4 * trials):
            each = bank[np.arange(sets) % len(worlds), rng.integers(bank.shape[1], size=sets)]
            is_turned = rng.random(sets) < 0.5
            each[is_turned, 0] = -each[is_turned, 0][:, [0, 2, 1]]
            wins.append([pooling.pool(*own).p < 0.05 for own in each.transpose(1, 2, 0)])
        found[sets] = dict(zip(["false_wins", "power"], np.mean(wins, axis=0), strict=True))
    return found


def raced(world, trials):
    """Three equal arms and a poor one. Each fold validates on the next one's test clips."""
    rng, found = np.random.default_rng(0), []
    for _ in range(trials):
        tables = predictions(rng, world, gains=(0, 0, 0, -1))
        first = {}
        for arm, table in tables.items():
            rows = table[table.seed < 2].assign(validation=lambda own: own.label == own.predicted)
            own = rows.groupby(["seed", "fold"]).validation.mean()
            # The same network validates, so its luck is in both.
            first[arm] = ((own + own.groupby("seed").transform(np.roll, 1)) / 2).reset_index()
        kept = race.rivals(first)
        tables = {arm: own if arm in kept else own[own.seed < 2] for arm, own in tables.items()}
        tests = stats.compare(tables, most_seeds=world.seeds)
        is_false = (tests.p < 0.05) & (tests.b != "3")
        found.append([is_false.any(), "3" not in kept, 1 - len({*kept} - {"3"}) / 3])
    names = ["false_wins", "poor_dropped", "good_dropped"]
    return dict(zip(names, np.mean(found, axis=0), strict=True))


def main(trials):
    def show(rows):
        print(pd.DataFrame(rows).T.round(3).to_string(), flush=True)

    show({name: rates(world, trials) for name, world in WORLDS.items()})
    for world in World(20, 20, 5, 3), World(60, 10, 5, 3), World(6, 40, 3, 3):
        print(world)
        show(other_scores(world, trials))
    for sd in 0, 0.1, 0.3:
        print(f"Pooled over so many sets, with an SD of {sd} between them")
        show(pooled(sd, trials))
    show({sd: raced(World(100, 2, 5, 6, network_sd=sd), trials) for sd in (0.2, 1.0)})


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 1000)
