import numpy as np
import pandas as pd
import pytest
import scipy.stats
from sklearn.metrics import accuracy_score, average_precision_score, f1_score

from jaxaudio import stats
from jaxaudio.report import advice
from jaxaudio.stats import luck, pooling, scores
from tests.studies import balanced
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
    assert found["width"] < 1.4  # The ideal width of 60 trials is unsure by a tenth.


def test_seeds_that_agree_leave_a_paired_t_test_over_groups():
    tables = predictions(RNG(1), World(12, 30, 4, 1), gains=(0.3, 0))
    twice = {name: pd.concat([t, t.assign(seed=1)]) for name, t in tables.items()}
    by_group = [(t.label == t.predicted).groupby(t.group).mean() for t in tables.values()]
    want, got = scipy.stats.ttest_rel(*by_group), stats.compare(twice).iloc[0]
    assert got.low <= want.confidence_interval().low and got.p >= want.pvalue
    fixed = stats.compare(tables, is_random=False).iloc[0]
    assert (fixed.low, fixed.high, fixed.p) == pytest.approx(
        (*want.confidence_interval(), want.pvalue)
    )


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


def test_the_variance_is_that_of_a_two_way_analysis_of_variance():
    rng = RNG(0)
    y = rng.normal(size=(4, 1)) + rng.normal(size=9) + rng.normal(size=(4, 9))
    seed, group = np.indices(y.shape).reshape(2, -1)
    pulls = {
        "seed": seed,
        "fold": 0,
        "group": group,
        "size": 1,
        "pull": (y - y.mean()).ravel() / 36,
    }
    rest = y - y.mean(axis=0) - y.mean(axis=1, keepdims=True) + y.mean()
    squares = 9 * y.mean(axis=1).var(ddof=1) + 4 * y.mean(axis=0).var(ddof=1) - (rest**2).sum() / 24
    assert luck.measure(pd.DataFrame(pulls)).variance == pytest.approx(squares / 36)


def test_a_clips_pull_is_what_a_little_more_weight_would_do():
    rng = RNG(0)
    table = predictions(rng, World(15, 2, 1, 1))["0"]
    truth, given = rng.random(30) < 0.4, rng.integers(0, 12, 30) * 1.0
    weights = 1 + 1e-6 * np.vstack([np.zeros(30), np.eye(30)])
    f1 = [f1_score(table.label, table.predicted, average="macro", sample_weight=w) for w in weights]
    precision = [average_precision_score(truth, given, sample_weight=w) for w in weights]
    for got, want in [
        (scores._f1_slopes(table.label.to_numpy(), table.predicted.to_numpy())[1].sum(axis=0), f1),
        (scores._slopes(truth, given, precision[0]), precision),
    ]:
        np.testing.assert_allclose(got, (np.array(want[1:]) - want[0]) / 1e-6, atol=1e-6)


def test_three_groups_do_not_give_an_interval_from_0_to_1():
    found = stats.estimate(predictions(RNG(0), World(3, 50, 3, 2, group_sd=1.5))["0"])["macro_f1"]
    assert 0 < found.low < found.mean < found.high < 1


def test_erratic_training_asks_for_seeds_and_few_groups_for_groups():
    erratic = stats.compare(predictions(RNG(2), World(400, 2, 5, 2, network_sd=1.0), (0.8, 0)))
    assert erratic.p[0] > 0.05 and 2 < erratic.seeds_needed[0] <= 100
    assert "seeds would show it" in advice.sentence(erratic.iloc[0])
    table = predictions(RNG(0), World(5, 200, 5, 3, network_sd=0))["0"]
    worse = table.assign(predicted=table.predicted.mask(table.group < 2, -1))
    few = stats.compare({"a": table, "b": worse}).iloc[0]
    assert advice.sentence(few).startswith("More seeds would not help") and few.groups_needed > 5


def test_equally_sure_sets_that_disagree_are_pooled_by_a_t_test():
    effects = np.array([0.1, 0.3, -0.05, 0.2, 0.15])
    found, want = (
        pooling.pool(effects, effects - 0.02, effects + 0.02),
        scipy.stats.ttest_1samp(effects, 0),
    )
    assert found[1:4] == pytest.approx((*want.confidence_interval(), want.pvalue))
    assert found.between_sd**2 == pytest.approx(effects.var(ddof=1) - (0.02 / 1.96) ** 2, rel=1e-4)
    assert found.disagreement_p < 1e-6


def test_sets_that_agree_too_well_keep_their_own_uncertainty():
    effects, margins = np.full(2, 0.1), np.array([0.18, 0.24])
    found = pooling.pool(effects, effects - margins, effects + margins)
    assert (found.high, found.these_high, found.disagreement_p) == pytest.approx((0.25, 0.25, 1))


def test_one_very_sure_set_does_not_decide_for_the_others():
    rng, errors = RNG(0), np.array([0.005, 0.05, 0.05, 0.05, 0.05, 0.05])
    trials = rng.normal(0, np.hypot(errors, 0.02), (300, 6))
    found = [pooling.pool(own, own - 1.96 * errors, own + 1.96 * errors).p for own in trials]
    assert np.mean(np.less(found, 0.05)) < 0.07  # Weights by precision give over 0.2.


@pytest.mark.parametrize("world", WORLDS.values(), ids=WORLDS)
def test_intervals_match_the_closed_form_for_groups_of_one_size(world):
    tables = predictions(np.random.default_rng(1), world, gains=(0, 0.5))
    a, b = (
        (own.label == own.predicted).groupby([own.seed, own.group]).mean().unstack().to_numpy()
        for own in tables.values()
    )
    clips = world.groups * world.clips_per_group
    want = stats.luck.of_share(
        pd.Series(a.mean(axis=1)), balanced.measure(a, world.folds), float(clips)
    )
    assert stats.estimate(tables["0"])["accuracy"][:3] == pytest.approx(want[:3])
    row = stats.compare(tables).iloc[0]
    assert row.high - row.difference == pytest.approx(balanced.measure(a - b, world.folds).margin())
