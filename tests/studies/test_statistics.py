import numpy as np
import pandas as pd
import pytest
import scipy.stats
from sklearn.metrics import accuracy_score, f1_score

from jaxaudio import stats
from tests.studies.simulation import WORLDS, World, predictions, rates

RNG = np.random.default_rng


def test_scores_match_scikit_learn():
    table = predictions(RNG(0), World(20, 3, 5, 4))["0"]
    found = stats.estimate(table)
    for seed, rows in table.groupby("seed"):
        pair = rows.label, rows.predicted
        assert found["accuracy"].by_seed[seed] == pytest.approx(accuracy_score(*pair))
        assert found["macro_f1"].by_seed[seed] == pytest.approx(f1_score(*pair, average="macro"))


@pytest.mark.slow
@pytest.mark.parametrize("name", ["6 speakers, 2 seeds", "erratic training, 2 seeds"])
def test_intervals_cover_and_identical_settings_are_not_told_apart(name):
    found = rates(WORLDS[name], trials=60)
    # Two standard errors of 60 trials are 0.056.
    assert found["covered"] > 0.95 - 0.056 and found["false_alarms"] < 0.05 + 0.056
    assert found["width"] < 1.8 * found["ideal_width"]


def test_seeds_that_agree_leave_a_paired_t_test_over_groups():
    tables = predictions(RNG(1), World(12, 30, 4, 1), gains=(0.3, 0))
    twice = {name: pd.concat([t, t.assign(seed=1)]) for name, t in tables.items()}
    by_group = [(t.label == t.predicted).groupby(t.group).mean() for t in tables.values()]
    want, got = scipy.stats.ttest_rel(*by_group), stats.compare(twice).iloc[0]
    assert (got.low, got.high) == pytest.approx(want.confidence_interval(), abs=0.005)
    assert np.log(got.p) == pytest.approx(np.log(want.pvalue), rel=0.1)  # Bootstrap noise.


def test_the_order_of_rows_does_not_break_the_pairing():
    table = predictions(RNG(0), World(30, 3, 5, 2))["0"]
    found = stats.compare({"a": table, "b": table.sample(frac=1, random_state=0)}).iloc[0]
    assert (found.low, found.high, found.p) == pytest.approx((0, 0, 1), abs=1e-9)


def test_holm_by_hand():
    got = stats.holm(np.array([0.04, 0.01, 0.03, 0.9]))
    np.testing.assert_allclose(got, [0.09, 0.04, 0.09, 0.9])


def test_a_perfect_score_on_few_clips_is_not_certain():
    table = pd.DataFrame({"seed": 0, "fold": 1, "group": range(20), "label": [0, 1] * 10})
    found = stats.estimate(table.assign(predicted=table.label))["accuracy"]
    assert (found.low, found.high) == pytest.approx((20 / (20 + 1.96**2), 1), abs=1e-4)


def test_one_group_gives_no_interval_and_one_network_no_test():
    found = stats.estimate(predictions(RNG(0), World(1, 50, 1, 3))["0"])["accuracy"]
    assert np.isnan([found.low, found.high]).all()
    assert stats.compare(predictions(RNG(0), World(50, 2, 1, 1), (0, 3))).p.isna().all()
