import dataclasses
import functools

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from scipy.special import expit, log_softmax

from jaxaudio import tasks
from jaxaudio.augment import steps
from jaxaudio.data.splits import Fold
from jaxaudio.run import plan
from jaxaudio.run.learning import Clips, Lesson
from jaxaudio.train import devices, loop, sampling, step
from jaxaudio.train.trainer import Outcome, Sampler, Trainer

RNG = np.random.default_rng(0)
X, Y = RNG.standard_normal((20, 4)).astype(np.float32), RNG.integers(0, 3, 20, np.int32)
CLIPS = Clips(jnp.asarray(X), jnp.asarray(Y))
FOLDS = [
    Fold("small", np.arange(7), np.arange(7, 9), np.arange(9, 12)),
    Fold("large", np.arange(4, 20), np.arange(3, 4), np.arange(3)),
]
LESSON = Lesson(
    nn.Dense(3), optax.adam, 3, batch_size=5, micro_batch=2, targets=np.eye(3, dtype="f")
)
NUMBERS = {"train.learning_rate": np.array(0.05, "f")}


def sgd(rate, **options):
    return lambda _: optax.sgd(rate, **options)


def train(lesson, seed=0, fold=0, stops=(3,), clips=CLIPS, numbers=NUMBERS):
    own = plan.replica(seed, fold, numbers, FOLDS)
    run = jax.jit(functools.partial(loop.run, lesson.stages))
    states = [jax.jit(functools.partial(loop.init, lesson.stages))(own, clips)]
    for stop in stops:
        states.append(run(states[-1], own, stop, clips))
    return states[0], states[-1]


def assert_same(a, b, atol=0.0):
    jax.tree.map(functools.partial(np.testing.assert_allclose, rtol=0, atol=atol), a, b)


def test_full_batch_training_matches_gradient_descent_by_hand():
    first, last = train(dataclasses.replace(LESSON, optimizer=sgd(0.5), batch_size=8))
    w, b = np.array(first.params["kernel"]), np.array(first.params["bias"])
    x, onehot, losses = X[:7], np.eye(3)[Y[:7]], []
    for _ in range(3):
        log_p = log_softmax(x @ w + b, axis=1)
        losses.append(-(onehot * log_p).sum() / 7)
        error = (np.exp(log_p) - onehot) / 7
        w, b = w - 0.5 * x.T @ error, b - 0.5 * error.sum(axis=0)
    assert_same(last.params, {"kernel": w, "bias": b}, 1e-5)
    assert_same(last.history[:, 0, 0], np.array(losses), 1e-5)
    assert_same(last.test_logits, X[9:12] @ w + b, 1e-5)
    assert last.history[-1, 1, 1] == ((X[7:9] @ w + b).argmax(1) == Y[7:9]).mean()


@pytest.mark.parametrize("fold,batches", [(0, 2), (1, 4)])
def test_the_last_partial_batch_is_used_and_padding_is_not(fold, batches):
    assert train(LESSON, fold=fold)[1].opt_state[0].count == 3 * batches


def test_micro_batches_do_not_change_the_result():
    assert_same(train(LESSON)[1], train(dataclasses.replace(LESSON, micro_batch=5))[1], 1e-5)


def test_stopping_does_not_change_a_bit():
    assert_same(train(LESSON)[1], train(LESSON, stops=(1, 1, 3))[1])


def test_held_out_clips_cannot_reach_the_weights():
    poisoned = Clips(CLIPS.features.at[7:].set(jnp.nan), CLIPS.labels.at[7:].set(0))
    assert_same(train(LESSON)[1].params, train(LESSON, clips=poisoned)[1].params)


def test_seeds_differ():
    a, b = (train(LESSON, seed)[1].params["kernel"] for seed in (0, 1))
    assert np.abs(a - b).max() > 0.1


@pytest.mark.slow
@pytest.mark.parametrize("num_devices", [1, 2])
def test_a_replica_does_not_depend_on_its_neighbours_or_the_devices(num_devices):
    cohort = devices.Cohort(jax.sharding.Mesh(jax.devices()[:num_devices], ("replica",)), size=4)
    pairs, stops = [(0, 0), (1, 1), (2, 0)], [3, 1, 2]
    rates = [{"train.learning_rate": np.array(rate, "f")} for rate in (0.05, 0.01, 0.2)]
    replicas = [plan.replica(*pair, rate, FOLDS) for pair, rate in zip(pairs, rates, strict=True)]
    replicas, clips = cohort.stack(replicas), cohort.share(CLIPS)
    states = cohort.map(functools.partial(loop.init, LESSON.stages))(replicas, clips)
    run = cohort.map(functools.partial(loop.run, LESSON.stages))
    together = cohort.unstack(run(states, replicas, cohort.stack(stops), clips))
    for pair, stop, rate, state in zip(pairs, stops, rates, together, strict=False):
        assert_same(state, train(LESSON, *pair, stops=[stop], numbers=rate)[1], 1e-5)


def test_a_clip_that_is_drawn_twice_in_a_batch_is_augmented_in_two_ways():
    noise = steps.Step(
        "noise", lambda key, x: x + jax.random.normal(key, x.shape), on_features=True
    )
    still = dataclasses.replace(LESSON, augmentations=lambda _: [noise], optimizer=sgd(0.0))
    first, (trainer,) = train(still, stops=())[0], still.stages(NUMBERS)
    learner, key = step.Learner(first.params, {}, first.opt_state), jax.random.PRNGKey(0)
    once, twice = (
        step.update(trainer, key, learner, jnp.array(batch), CLIPS)[1][0]
        for batch in ([3, -1], [3, 3])
    )
    assert abs(twice - 2 * once) > 1e-3


def test_a_trainer_needs_no_audio_and_no_classes():
    sampler = Sampler(lambda key, own, _: own.train, lambda _, rows, data: data[rows], 8, 8)

    def loss_fn(params, state, key, x):
        return Outcome(((x - params["mean"]) ** 2).sum(axis=1) / 2, jnp.zeros(len(x)), state)

    def stages(_):
        return [
            Trainer(lambda *_: ({"mean": jnp.zeros(4)}, {}), loss_fn, optax.sgd(1.0), sampler, 1)
        ]

    own, data = plan.replica(0, 0, {}, FOLDS), jnp.asarray(X)
    last = loop.run(stages, loop.init(stages, own, data), own, jnp.int32(1), data)
    assert_same(last.params["mean"], X[:7].mean(axis=0), 1e-6)


def test_augmentation_is_fresh_each_epoch_and_for_training_clips_only():
    clips = CLIPS._replace(waves=CLIPS.features)
    noise = steps.Step(
        "noise", lambda key, x: x + jax.random.normal(key, x.shape), on_features=True
    )
    noisy = dataclasses.replace(LESSON, augmentations=lambda _: [noise])
    assert_same(
        train(noisy, clips=clips)[1],
        train(dataclasses.replace(noisy, micro_batch=5), clips=clips, stops=(2, 3))[1],
        1e-5,
    )
    first, last = train(dataclasses.replace(noisy, optimizer=sgd(0.0)), clips=clips)
    assert np.abs(np.diff(last.history[:, 0, 0])).min() > 1e-3  # Though the weights stand still.
    assert_same(last.test_logits, X[9:12] @ first.params["kernel"], 1e-5)


def test_mixing_does_not_depend_on_even_micro_batches():
    mix = steps.Step(
        "mix",
        lambda key, x, other: ((x + other) / 2, jnp.float32(0.5)),
        mixes=True,
        on_features=True,
    )
    mixed = dataclasses.replace(LESSON, augmentations=lambda _: [mix], batch_size=4)
    assert_same(train(mixed)[1], train(dataclasses.replace(mixed, micro_batch=4))[1], 1e-5)


def test_multi_label_training_with_decay_matches_gradient_descent_by_hand():
    targets = np.array([[0, 0, 0], [1, 0, 1], [0, 1, 0]], "f")
    changes = dict(optimizer=sgd(0.5), batch_size=8, targets=targets, task=tasks.SeveralLabels())
    first, last = train(dataclasses.replace(LESSON, decay=True, **changes))
    w, b = np.array(first.params["kernel"]), np.array(first.params["bias"])
    for progress in (1 / 6, 3 / 6, 5 / 6):
        error, rate = (expit(X[:7] @ w + b) - targets[Y[:7]]) / 7, 0.5 * (1 - progress) / 0.9
        w, b = w - rate * X[:7].T @ error, b - rate * error.sum(axis=0)
    assert_same(last.params, {"kernel": w, "bias": b}, 1e-5)


@pytest.mark.parametrize(
    "balance,expected", [(0.0, [16, 1, 3]), (0.5, [11.9, 3.0, 5.1]), (1.0, [20 / 3] * 3)]
)
def test_a_balanced_epoch_draws_rare_labels_more_often_and_pieces_by_their_share(balance, expected):
    # Clip 16 is in two pieces, and the last clip is not on the training side.
    labels, shares = np.repeat([0, 1, 2], [16, 2, 4]), np.ones(22, "f")
    shares[16:18] = 0.9, 0.1
    indices, keys = jnp.array([*range(21), -1]), jax.random.split(jax.random.PRNGKey(0), 500)
    order = functools.partial(sampling.balanced, num_labels=3, balance=balance, batch_size=25)
    drawn = np.asarray(
        jax.vmap(lambda key: order(key, indices, *map(jnp.asarray, (labels, shares))))(keys)
    )
    assert drawn.min() == 0 and drawn.max() == 20
    np.testing.assert_allclose(
        np.bincount(labels[drawn.ravel()]) / 500 * 20 / 25, expected, atol=0.2
    )
    assert (drawn == 16).sum() / (drawn == 17).sum() == pytest.approx(9, rel=0.3)


class Centred(nn.Module):
    """Learns the mean without labels, and classifies what is left."""

    def setup(self):
        self.mean, self.logits = self.param("mean", nn.initializers.zeros, (4,)), nn.Dense(3)

    def __call__(self, x):
        return self.logits(x - jax.lax.stop_gradient(self.mean))

    def unlabelled_loss(self, x):
        return ((x - self.mean) ** 2).sum(axis=1) / 2


def test_pretraining_hears_only_its_own_clips_and_then_gives_way_to_the_labels():
    changes = dict(model=Centred(), optimizer=sgd(1.0, momentum=0.9), batch_size=8)
    trainer = dataclasses.replace(LESSON, unlabelled_epochs=1, epochs=2, **changes)
    own = plan.replica(0, 0, NUMBERS, FOLDS, [np.arange(12, 18), np.arange(8)])
    first = loop.init(trainer.stages, own, CLIPS)
    last = loop.run(trainer.stages, first, own, jnp.int32(3), CLIPS)
    assert_same(last.params["mean"], X[12:18].mean(axis=0), 1e-5)
    assert np.isnan(last.history[0, 0, 1]) and np.isfinite(last.history[1:, 0]).all()
