import numpy as np
import pytest
from scipy.special import expit, softmax
from sklearn.metrics import f1_score

from jaxaudio import tasks
from jaxaudio.run import calibration
from jaxaudio.run.decisions import Decision

ONE, SEVERAL = tasks.OneLabel(), tasks.SeveralLabels()


def test_with_several_labels_a_window_has_all_that_reach_their_thresholds_or_is_background():
    decision = Decision(SEVERAL, ["a", "b"], np.array([0.7, 0.3]), True)
    chances = np.array([[0.6, 0.4], [0.6, 0.2], [0.8, 0.9]])
    assert decision.labels(chances) == ["b", "background", "a, b"]
    places, scores = decision.best(chances)
    assert places.tolist() == [1, 2, 1] and scores.tolist() == pytest.approx([0.4, 0.4, 0.9])


def test_a_gated_label_is_a_detection_even_if_the_background_is_likelier():
    classes, cuts = ["a", "background", "c"], np.array([0.2, np.inf, 0.9])
    chances = np.array([[0.3, 0.6, 0.1], [0.1, 0.1, 0.8]])
    assert Decision(ONE, classes, cuts, True).labels(chances) == ["a", "background"]
    assert Decision(ONE, classes, cuts, False).labels(chances) == ["background", "c"]


@pytest.mark.parametrize("task", [ONE, SEVERAL])
def test_calibration_finds_the_true_chances_of_an_overconfident_network(task):
    rng = np.random.default_rng(0)
    z = 2 * rng.standard_normal((20_000, 3))
    chances = expit(z) if task.several else softmax(z, axis=1)
    truth = rng.random(z.shape) < chances if task.several else rng.multinomial(1, chances) > 0
    logits = (3 * z + [2, 0, -1])[:, None]
    fitted = calibration.fit(task, logits, truth, np.ones(len(z)))
    np.testing.assert_allclose(task.chances(fitted(logits)), chances, atol=0.03)


def test_a_few_right_answers_do_not_make_it_certain():
    truth = np.eye(2, dtype=bool)[[0, 1] * 4]
    fitted = calibration.fit(ONE, 9.0 * truth[:, None], truth, np.ones(8))
    assert ONE.chances(fitted(9.0 * truth[:, None])).max() == pytest.approx(0.9, abs=0.01)


def test_the_threshold_has_the_best_f1():
    rng = np.random.default_rng(0)
    truth, weights = rng.random(60) < (scores := rng.random(60)), rng.random(60)

    def f1(cut):
        return f1_score(truth, scores >= cut, sample_weight=weights)

    assert f1(calibration.threshold(scores, truth, weights)) == max(map(f1, scores))
