import numpy as np
import pandas as pd
import pytest
from scipy import stats

from jaxaudio.survey import precision
from jaxaudio.survey.precision import KNOWN_RIGHT, RIGHT, UNDECIDED, UNKNOWN, WRONG
from third_party import survey_benchmark


def tally(*strata):
    counts = np.zeros((1, len(precision.EDGES), UNKNOWN + 1), int)
    for place, own in enumerate(strata):
        counts[0, place, [*own]] = [*own.values()]
    return counts


@pytest.mark.parametrize("right,wrong", [(0, 9), (7, 3), (40, 0), (1, 0)])
def test_one_stratum_of_a_large_table_has_clopper_and_pearsons_interval(right, wrong):
    found = precision.estimate(tally({RIGHT: right, WRONG: wrong, UNKNOWN: 10**8}))
    exact = stats.binomtest(right, right + wrong).proportion_ci()
    got = precision.as_shares(found)[["precision", "low", "high"]].iloc[0]
    np.testing.assert_allclose(got, [right / (right + wrong), *exact], atol=1e-5)


def test_strata_count_by_their_size_and_not_by_their_verdicts():
    counts = tally({RIGHT: 1, WRONG: 9, UNKNOWN: 990}, {RIGHT: 45, WRONG: 5, UNKNOWN: 50})
    within, upwards = precision.by_score(counts)
    np.testing.assert_allclose(within.precision, [0.1, 0.9])
    np.testing.assert_allclose(upwards.precision, [190 / 1100, 0.9])
    assert [precision.threshold(upwards, wanted) for wanted in (0.1, 0.9, 0.95)] == [0, 0.1, None]
    assert precision.threshold(upwards, 0.9, "low") is None


def test_a_table_that_is_all_reviewed_is_in_doubt_only_where_the_reviewer_was():
    found = precision.estimate(tally({RIGHT: 6, WRONG: 2, UNDECIDED: 4}))
    assert found[["right", "low", "high"]].iloc[0].tolist() == [9, 6, 10]


def test_other_queues_say_nothing_of_precision_but_bound_a_count():
    counts = tally({KNOWN_RIGHT: 30, UNKNOWN: 70})
    found = precision.estimate(counts).iloc[0]
    assert np.isnan(found.right) and (found.low, found.high) == (0, 100)
    assert precision.count(counts).low.item() == 30


def test_lots_stay_when_a_table_grows_is_sorted_or_moves():
    rows = pd.DataFrame(
        {"recording": [0, 1, 1], "start_s": [1.5, 1.5, 7], "score": [0.3, 0.4, 0.9]}
    )
    rows["label"] = pd.Categorical(["owl", "owl", "frog"])
    first = precision.lots(rows, pd.Series(["x/a.wav", "x/b.wav"]))
    others = rows[1::-1].assign(recording=[0, 1], label=pd.Categorical(["owl", "owl"]))
    assert [*precision.lots(others, pd.Series(["D:\\b.wav", "a.wav"]))] == [*first[1::-1]]
    assert first[0] == 4936255370267697984  # Stored verdicts rest on it.


@pytest.mark.parametrize("detector", ["overconfident", "nearly always right"])
def test_the_intervals_cover_though_another_queue_took_the_best_rows(detector):
    rng = np.random.default_rng(0)
    found = pd.DataFrame(
        [survey_benchmark.trial(rng, detector, 600, 60) for _ in range(100)]
    ).mean()
    assert found[["in a range", "from a score", "count", "site's count"]].min() > 0.9
    assert found.width < 0.3 and abs(found.bias) < 0.02
