import numpy as np
import pandas as pd
import pytest
from scipy import stats

from jaxaudio.detection import intervals, scoring


def table(rows, *more):
    return pd.DataFrame(rows, columns=["stretch", "start_s", "end_s", "label", *more])


def random_rows(rng, count):
    starts = rng.uniform(0, 20, count)
    columns = rng.integers(2, size=count), starts, starts + rng.uniform(0.2, 3, count)
    return table(zip(*columns, rng.choice(["a", "b"], count), strict=True))


def count_right(events, marks):
    free, right = [*marks.itertuples()], 0
    for event in events.sort_values("score", ascending=False).itertuples():

        def share(mark, e=event):
            shared = min(e.end_s, mark.end_s) - max(e.start_s, mark.start_s)
            union = max(e.end_s, mark.end_s) - min(e.start_s, mark.start_s)
            return (e.stretch == mark.stretch and e.label == mark.label) * shared / union

        if free and share(best := max(free, key=share)) >= 0.3:
            free.remove(best)
            right += 1
    return right


@pytest.mark.parametrize("seed", range(10))
def test_one_matching_gives_what_a_plain_loop_gives_at_every_threshold(seed):
    rng = np.random.default_rng(seed)
    events, marks = random_rows(rng, 40).assign(score=rng.random(40)), random_rows(rng, 25)
    curve = scoring.curve(scoring.match(events, marks.assign(unsure=False))[0], len(marks))
    for threshold, row in curve[::40].iterrows():
        kept = events[events.score >= threshold]
        assert (row.right, row.found) == (count_right(kept, marks), len(kept))


def test_a_point_is_met_and_a_wrong_event_on_an_unsure_stretch_is_not_counted():
    marks = [(0, 1.0, 1.0, "a", False), (0, 5, 9, None, True), (0, 6, 7, "a", False)]
    marks += [(0, 12, 13, "b", True)]
    events = [
        (0, 0.5, 3, "a", 0.9),
        (0, 6, 7, "a", 0.8),
        (0, 8, 9, "a", 0.7),
        (0, 12, 13, "a", 0.6),
    ]
    found, sure = scoring.match(table(events, "score"), table(marks, "unsure"))
    assert found[["score", "is_right"]].to_numpy().tolist() == [[0.9, 1], [0.8, 1], [0.6, 0]]
    assert sure.score.tolist() == [0.9, 0.8]


def test_thresholds_that_were_chosen_for_a_precision_or_for_f1_hold_on_new_events():
    rng = np.random.default_rng(0)

    def heard():
        scores = rng.random(4000)
        return pd.DataFrame({"label": "a", "score": scores, "is_right": rng.random(4000) < scores})

    old, new = heard(), heard()
    precise = scoring.thresholds(old, old[old.is_right], ["a"], 0.9)["a"]
    assert new.is_right[new.score >= precise].mean() == pytest.approx(0.9, abs=0.03)
    # For scores that are chances, the best threshold is half the best F1: (3 - √5) / 2.
    best = scoring.thresholds(old, old[old.is_right], ["a"], None)["a"]
    assert best == pytest.approx(0.382, abs=0.07)


def test_intervals_cover_the_truth_when_recordings_differ():
    rng, covered = np.random.default_rng(0), []
    stretches = pd.DataFrame({"stretch": range(6), "group": range(6), "seconds": 600.0})
    for _ in range(40):
        marks = pd.DataFrame({"seed": 0, "stretch": np.arange(6).repeat(20)})
        is_found = rng.random(120) < rng.beta(3, 1, 6).repeat(20)
        events = marks[is_found].assign(score=1.0, threshold=0.5, is_right=True)
        found = intervals.estimate(events, marks, stretches, 120)
        covered.append(found["recall"].low <= 0.75 <= found["recall"].high)
    assert np.mean(covered) >= 0.85
    assert found["precision"].low < 1 == found["precision"].mean
    assert found["false_per_hour"][:3] == pytest.approx((0, 0, stats.expon.ppf(0.975)))
