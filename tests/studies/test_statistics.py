import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.metrics import accuracy_score, f1_score

from jaxaudio.studies import statistics


def simulate(rng, groups, clips_per_group, seeds, group_sd=1.0, seed_sd=0.3):
    """Predictions whose chance of being right varies by group and by seed, and that chance."""
    seed, group, _ = np.indices((seeds, groups, clips_per_group)).reshape(3, -1)
    luck = rng.normal(0, group_sd, groups)[group] + rng.normal(0, seed_sd, seeds)[seed]
    right = 0.8 + luck + rng.standard_normal(len(luck)) > 0
    label = group % 3
    predicted = np.where(right, label, (label + rng.integers(1, 3, len(label))) % 3)
    table = pd.DataFrame({"seed": seed, "group": group, "label": label, "predicted": predicted})
    return table, stats.norm.cdf(0.8 / np.sqrt(1 + group_sd**2 + seed_sd**2))


def test_scores_match_scikit_learn():
    table, _ = simulate(np.random.default_rng(0), 20, 3, 4)
    found = statistics.estimate(table)
    for seed, rows in table.groupby("seed"):
        pair = rows.label, rows.predicted
        assert found["accuracy"].by_seed[seed] == pytest.approx(accuracy_score(*pair))
        assert found["macro_f1"].by_seed[seed] == pytest.approx(f1_score(*pair, average="macro"))


@pytest.mark.parametrize("groups,clips_per_group,seeds", [(8, 20, 3), (60, 3, 5)])
def test_intervals_cover_the_truth_without_being_vacuous(groups, clips_per_group, seeds):
    rng, covered, means, widths = np.random.default_rng(0), [], [], []
    for _ in range(150):
        table, truth = simulate(rng, groups, clips_per_group, seeds)
        found = statistics.estimate(table, resamples=400)["accuracy"]
        covered.append(found.low <= truth <= found.high)
        means.append(found.mean)
        widths.append(found.high - found.low)
    assert np.mean(covered) >= 0.91  # 95% less two standard errors of 150 trials.
    assert np.mean(widths) < 1.5 * 2 * 1.96 * np.std(means)


def test_a_perfect_score_on_few_clips_is_not_certain():
    table = pd.DataFrame({"seed": 0, "group": range(20), "label": [0, 1] * 10})
    found = statistics.estimate(table.assign(predicted=table.label))["accuracy"]
    assert (found.low, found.high) == pytest.approx((20 / (20 + 1.96**2), 1), abs=1e-4)


def test_one_group_gives_no_interval():
    found = statistics.estimate(simulate(np.random.default_rng(0), 1, 50, 3)[0])["accuracy"]
    assert np.isnan([found.low, found.high]).all()
