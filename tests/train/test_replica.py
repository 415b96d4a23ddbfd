import dataclasses
import functools

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from scipy.special import expit, log_softmax

from jaxaudio.augment import policy
from jaxaudio.data.splits import Fold
from jaxaudio.train import devices, plan, replica
from jaxaudio.train.trainer import Clips, Trainer

RNG = np.random.default_rng(0)
X, Y = RNG.standard_normal((20, 4)).astype(np.float32), RNG.integers(0, 3, 20, np.int32)
CLIPS = Clips(jnp.asarray(X), jnp.asarray(Y))
FOLDS = [
    Fold("small", np.arange(7), np.arange(7, 9), np.arange(9, 12)),
    Fold("large", np.arange(4, 20), np.arange(3, 4), np.arange(3)),
]
TRAINER = Trainer(
    nn.Dense(3), optax.adam(0.05), 3, batch_size=5, micro_batch=2, targets=np.eye(3, dtype="f")
)


def train(trainer, seed=0, fold=0, stops=(3,), clips=CLIPS):
    own = plan.replica(seed, fold, FOLDS)
    states = [replica.init(trainer, own, clips)]
    for stop in stops:
        states.append(jax.jit(replica.run, static_argnums=0)(trainer, states[-1], own, stop, clips))
    return states[0], states[-1]


def assert_same(a, b, atol=0.0):
    jax.tree.map(functools.partial(np.testing.assert_allclose, rtol=0, atol=atol), a, b)


def test_full_batch_training_matches_gradient_descent_by_hand():
    first, last = train(dataclasses.replace(TRAINER, optimizer=optax.sgd(0.5), batch_size=8))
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
    assert train(TRAINER, fold=fold)[1].opt_state[0].count == 3 * batches


def test_micro_batches_do_not_change_the_result():
    assert_same(train(TRAINER)[1], train(dataclasses.replace(TRAINER, micro_batch=5))[1], 1e-5)


def test_stopping_does_not_change_a_bit():
    assert_same(train(TRAINER)[1], train(TRAINER, stops=(1, 1, 3))[1])


def test_held_out_clips_cannot_reach_the_weights():
    poisoned = Clips(CLIPS.features.at[7:].set(jnp.nan), CLIPS.labels.at[7:].set(0))
    assert_same(train(TRAINER)[1].params, train(TRAINER, clips=poisoned)[1].params)


def test_seeds_differ():
    a, b = (train(TRAINER, seed)[1].params["kernel"] for seed in (0, 1))
    assert np.abs(a - b).max() > 0.1


@pytest.mark.parametrize("num_devices", [1, 2])
def test_a_replica_does_not_depend_on_its_neighbours_or_the_devices(num_devices):
    wave = devices.Wave(jax.sharding.Mesh(jax.devices()[:num_devices], ("replica",)), size=4)
    pairs, stops = [(0, 0), (1, 1), (2, 0)], [3, 1, 2]
    replicas, clips = wave.stack([plan.replica(*p, FOLDS) for p in pairs]), wave.share(CLIPS)
    states = wave.map(functools.partial(replica.init, TRAINER))(replicas, clips)
    run = wave.map(functools.partial(replica.run, TRAINER))
    together = wave.unstack(run(states, replicas, wave.stack(stops), clips))
    for pair, stop, state in zip(pairs, stops, together, strict=False):
        assert_same(state, train(TRAINER, *pair, stops=[stop])[1], 1e-5)


def test_augmentation_is_fresh_each_epoch_and_for_training_clips_only():
    clips = CLIPS._replace(waves=CLIPS.features)
    step = policy.Step("noise", lambda key, x: x + jax.random.normal(key, x.shape))
    noisy = dataclasses.replace(TRAINER, augment=step)
    assert_same(
        train(noisy, clips=clips)[1],
        train(dataclasses.replace(noisy, micro_batch=5), clips=clips, stops=(2, 3))[1],
        1e-5,
    )
    first, last = train(dataclasses.replace(noisy, optimizer=optax.sgd(0.0)), clips=clips)
    assert np.abs(np.diff(last.history[:, 0, 0])).min() > 1e-3  # Though the weights stand still.
    assert_same(last.test_logits, X[9:12] @ first.params["kernel"], 1e-5)


def test_mixing_does_not_depend_on_even_micro_batches():
    step = policy.Step("mix", lambda key, x, other: ((x + other) / 2, jnp.float32(0.5)), mixes=True)
    mixed = dataclasses.replace(TRAINER, augment=step, batch_size=4)
    assert_same(train(mixed)[1], train(dataclasses.replace(mixed, micro_batch=4))[1], 1e-5)


def test_multi_label_training_with_decay_matches_gradient_descent_by_hand():
    targets = np.array([[0, 0, 0], [1, 0, 1], [0, 1, 0]], "f")
    changes = dict(optimizer=optax.sgd(0.5), batch_size=8, targets=targets, multi_label=True)
    first, last = train(dataclasses.replace(TRAINER, decay=True, **changes))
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
    clips = Clips(None, jnp.asarray(labels), shares=jnp.asarray(shares))
    trainer = dataclasses.replace(TRAINER, balance=balance, batch_size=25)
    indices, keys = jnp.array([*range(21), -1]), jax.random.split(jax.random.PRNGKey(0), 500)
    drawn = np.asarray(jax.vmap(lambda key: replica.order(trainer, key, indices, clips))(keys))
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
    changes = dict(model=Centred(), optimizer=optax.sgd(1.0, momentum=0.9), batch_size=8)
    trainer = dataclasses.replace(TRAINER, pretraining=1, **changes)
    own = plan.replica(0, 0, FOLDS, [np.arange(12, 18), np.arange(8)])
    first = replica.init(trainer, own, CLIPS)
    last = replica.run(trainer, first, own, jnp.int32(3), CLIPS)
    assert_same(last.params["mean"], X[12:18].mean(axis=0), 1e-5)
    assert np.isnan(last.history[0, 0, 1]) and np.isfinite(last.history[1:, 0]).all()
