import numpy as np

from jaxaudio.run.decisions import Rule, Windows, choose, decide


def windows(chances, recordings=None):
    chances = np.array(chances, float)
    recordings = np.zeros(len(chances), int) if recordings is None else np.array(recordings)
    return Windows(np.stack([0.3 * chances, 1 - chances, 0.7 * chances], 1), recordings, 1)


def test_smoothing_removes_a_blip_but_does_not_cross_recordings():
    chances = [0, 1, 0, 0, 1, 0, 0]
    assert decide(windows(chances), Rule(1, 0.5)).tolist() == [1, 2, 1, 1, 2, 1, 1]
    assert decide(windows(chances), Rule(3, 0.5)).tolist() == [1] * 7
    assert decide(windows(chances, [0] * 5 + [1] * 2), Rule(3, 0.5)).tolist() == [
        1,
        1,
        1,
        1,
        2,
        1,
        1,
    ]


def test_the_rule_with_the_fewest_errors_is_chosen():
    chances, labels = [0.7, 0.7, 0.99, 0.7, 0.7, 0.9, 0.9, 0.9], np.array([1] * 5 + [2] * 3)
    rule = choose(windows(chances), labels, [1, 3])
    assert rule.span == 3 and 0.7 <= rule.threshold < 0.73


def test_without_validation_the_rule_is_the_plain_one():
    assert choose(windows([]), np.zeros(0, int), [3, 1]) == Rule(3, 0.5)
