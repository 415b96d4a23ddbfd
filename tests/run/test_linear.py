import jax
import numpy as np
import pytest

from jaxaudio import tasks
from jaxaudio.models import Linear
from jaxaudio.run import linear
from jaxaudio.run.learning import Clips


def problem(labels, count=60):
    rng = np.random.default_rng(0)
    own = np.append(rng.integers(0, labels, count), [0] * count)  # The first label is common.
    features = rng.standard_normal((len(own), 2, 5, 1)) + own[:, None, None, None] + 9
    return Clips(features.astype("f"), own, None, np.ones(len(own), "f"))


@pytest.mark.parametrize("targets", [np.eye(3), np.array([[0], [1], [1.0]])])
def test_the_fit_is_the_closed_form_and_the_model_repeats_it(targets):
    clips = problem(3)
    rows, x = np.arange(len(clips.labels)), clips.features.mean(axis=1)[..., 0].astype(float)
    x = np.column_stack([(x - x.mean(axis=0)) / np.sqrt(x.var(axis=0).sum()), np.ones(len(x))])
    weighted = x.T * len(x) / 3 / np.bincount(clips.labels)[clips.labels]
    aims = 8 * targets[clips.labels] - 4
    want = x @ np.linalg.solve(weighted @ x + np.diag([0.7] * 5 + [0]), weighted @ aims)
    params = linear.fit(clips, targets, rows, balance=1.0, penalty=0.7)
    got = linear.logits(params, clips.features, rows)
    np.testing.assert_allclose(got, want, atol=1e-3)
    applied = jax.jit(Linear(targets.shape[1]).apply)({"params": params}, clips.features)
    np.testing.assert_allclose(applied, got, atol=1e-4)


@pytest.mark.parametrize("seen", [1, 2])
def test_a_class_that_a_fold_lacks_is_never_answered(seen):
    clips = problem(seen)
    rows = np.arange(len(clips.labels))
    params = linear.fit(clips, np.eye(4), rows, balance=0.0, penalty=0.1)
    assert {*linear.logits(params, clips.features, rows).argmax(axis=1)} == {*range(seen)}


def test_a_large_set_is_thinned_in_its_common_label_without_changing_the_odds(monkeypatch):
    clips, task = problem(2, 2000), tasks.OneLabel()
    rows = np.arange(len(clips.labels))

    def chances():
        params = linear.fit(clips, np.eye(2), rows, balance=0.0, penalty=0.1)
        return task.chances(linear.logits(params, clips.features, rows))

    whole = chances()
    monkeypatch.setattr(linear, "_MOST_VALUES", 5 * 2000)
    assert 0 < np.abs(chances() - whole).mean() < 0.02
