"""One seed on one fold, as pure functions: `state = run(trainer, init(...), ...)`.

Everything that differs between replicas is an array, so they all share one compiled program.
Everything that a replica remembers is in its `State`, and its randomness is a function of its key
and the epoch, so stopping and continuing cannot change the result.
"""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Float, Int, PRNGKeyArray

from jaxaudio.train import update
from jaxaudio.train.trainer import PADDING, Clips, Trainer

SIDES = ("train", "validation", "test")
EVALUATIONS = 10  # How many points a held-out learning curve has.
_EXAMPLES = 128
_WARM_UP = 0.1  # Of training, if the learning rate decays.


class Replica(NamedTuple):
    """A seed's key, and a fold's indices into `Clips`, each list ending in any `PADDING`."""

    key: PRNGKeyArray
    train: Int[Array, " n_train"]
    validation: Int[Array, " n_validation"]
    test: Int[Array, " n_test"]
    unlabelled: Int[Array, " n_unlabelled"] | None = None


class State(NamedTuple):
    """A replica after `epoch` epochs.

    Attributes:
        history: Loss and accuracy for each epoch and each of `SIDES`; NaN where not measured.
        test_logits: From the latest evaluation, like `validation_logits`.
            The last epoch always has one.
    """

    epoch: Int[Array, ""]
    params: Any
    opt_state: Any
    history: Float[Array, "epochs sides 2"]
    test_logits: Float[Array, "n_test classes"]
    validation_logits: Float[Array, "n_validation classes"]


def init(trainer: Trainer, replica: Replica, clips: Clips) -> State:
    # Training clips, evenly spread, for a layer that takes its statistics from them.
    places = jnp.linspace(0, (replica.train != PADDING).sum() - 1, _EXAMPLES).round().astype(int)
    examples = clips.features[replica.train[places]]
    logits, variables = trainer.model.init_with_output(replica.key, examples)
    params = variables["params"]
    if trainer.pretraining:  # A decoder has weights that classifying never meets.
        keys = {"params": replica.key, "dropout": replica.key}
        params = trainer.model.init(keys, examples, method="unlabelled_loss")["params"] | params
    return State(
        epoch=jnp.int32(0),
        params=params,
        opt_state=trainer.optimizer.init(params),
        history=jnp.full((trainer.epochs, len(SIDES), 2), jnp.nan, jnp.float32),
        test_logits=jnp.zeros((len(replica.test), logits.shape[-1])),
        validation_logits=jnp.zeros((len(replica.validation), logits.shape[-1])),
    )


def run(
    trainer: Trainer, state: State, replica: Replica, until: Int[Array, ""], clips: Clips
) -> State:
    """Trains on from `state` until `until` epochs are done."""
    if trainer.pretraining:
        end = jnp.minimum(until, trainer.pretraining)
        body = functools.partial(_unlabelled_epoch, trainer, replica, clips)
        state = jax.lax.while_loop(lambda state: state.epoch < end, body, state)
    if trainer.pretraining < trainer.epochs:
        body = functools.partial(_epoch, trainer, replica, clips)
        state = jax.lax.while_loop(lambda state: state.epoch < until, body, state)
    return state


def order(
    trainer: Trainer, key: PRNGKeyArray, indices: Int[Array, " n"], clips: Clips
) -> Int[Array, " drawn"]:
    """An epoch's clips: each once, or with `balance`, whole batches drawn by their chances."""
    if trainer.balance is None:
        return _shuffle(key, indices)
    present, labels = indices != PADDING, clips.labels[indices]
    weights = present * (1.0 if clips.shares is None else clips.shares[indices])
    sizes = jax.ops.segment_sum(weights, labels, len(trainer.targets))
    first, second, third = jax.random.split(key, 3)
    mixed = jax.random.permutation(first, len(indices))
    totals = jnp.cumsum(jnp.where(present, weights / sizes[labels] ** trainer.balance, 0)[mixed])
    count = -(-present.sum() // trainer.batch_size) * trainer.batch_size
    turns = jnp.arange(update.rows_of(indices, trainer.batch_size).size)
    # Evenly spaced points, not independent ones, so that each clip comes as often as it should.
    points = (turns + jax.random.uniform(second, minval=1e-3, maxval=1 - 1e-3)) / count
    drawn = indices[mixed[jnp.searchsorted(totals, jnp.minimum(points, 1) * totals[-1])]]
    return _shuffle(third, jnp.where(turns < count, drawn, PADDING))


def _shuffle(key: PRNGKeyArray, indices: Int[Array, " n"]) -> Int[Array, " n"]:
    draws = jax.random.uniform(key, indices.shape)
    return indices[jnp.argsort(jnp.where(indices == PADDING, jnp.inf, draws))]


def _pass(
    trainer: Trainer, replica: Replica, clips: Clips, state: State, labelled: bool
) -> tuple[Any, Any, Float[Array, " 2"]]:
    """An epoch's updates. Returns params, optimiser state, and the mean loss and accuracy."""
    key = jax.random.fold_in(replica.key, state.epoch)
    if labelled:
        indices, first, end = (
            order(trainer, key, replica.train, clips),
            trainer.pretraining,
            trainer.epochs,
        )
    else:
        assert replica.unlabelled is not None
        indices, first, end = _shuffle(key, replica.unlabelled), 0, trainer.pretraining
    batches = update.rows_of(indices, trainer.batch_size)
    within = (jnp.arange(len(batches)) + 0.5) / (batches[:, 0] != PADDING).sum()
    progress = (state.epoch - first + within) / (end - first)
    rates = jnp.minimum(progress / _WARM_UP, (1 - progress) / (1 - _WARM_UP))
    # Counted from the other end of the integers, so that it is never the key of a shuffle.
    keys = jax.random.split(jax.random.fold_in(replica.key, ~state.epoch), len(batches))

    def scan_step(carry: tuple[Any, Any], own: Any) -> tuple[tuple[Any, Any], Array]:
        key, batch, rate = own
        rate = rate if trainer.decay else 1.0
        params, opt_state, totals = update.step(trainer, key, *carry, batch, clips, rate, labelled)
        return (params, opt_state), totals

    carry, totals = jax.lax.scan(scan_step, (state.params, state.opt_state), (keys, batches, rates))
    return *carry, totals.sum(axis=0) / (indices != PADDING).sum()


def _unlabelled_epoch(trainer: Trainer, replica: Replica, clips: Clips, state: State) -> State:
    params, opt_state, means = _pass(trainer, replica, clips, state, labelled=False)
    last = state.epoch + 1 == trainer.pretraining  # Its momentum is of no use for another loss.
    return state._replace(
        epoch=state.epoch + 1,
        params=params,
        opt_state=optax.tree.where(last, trainer.optimizer.init(params), opt_state),
        history=state.history.at[state.epoch, 0, 0].set(means[0]),
    )


def _epoch(trainer: Trainer, replica: Replica, clips: Clips, state: State) -> State:
    params, opt_state, train_means = _pass(trainer, replica, clips, state, labelled=True)
    epochs_left = trainer.epochs - state.epoch - 1
    due = epochs_left % -(-trainer.epochs // EVALUATIONS) == 0
    held_out = jnp.concatenate([replica.validation, replica.test])
    logits = _predict(trainer, params, held_out, clips, due)
    validation_logits, test_logits = jnp.split(logits, [len(replica.validation)])

    def means(logits: Array, indices: Array) -> Array:
        # Without any smoothing, so that held-out losses of all recipes can be compared.
        targets = jnp.round(jnp.asarray(trainer.targets)[clips.labels[indices]])
        totals = update.totals_of(trainer, logits, targets, indices)
        return jnp.where(due, totals / (indices != PADDING).sum(), jnp.nan)

    sides = (
        train_means,
        means(validation_logits, replica.validation),
        means(test_logits, replica.test),
    )
    history = state.history.at[state.epoch].set(jnp.stack(sides))
    latest = optax.tree.where(due, (test_logits, validation_logits), state[-2:])
    return State(state.epoch + 1, params, opt_state, history, *latest)


def _predict(
    trainer: Trainer, params: Any, indices: Int[Array, " n"], clips: Clips, due: Array
) -> Float[Array, "n classes"]:
    """Logits if `due`, else zeros. A loop of no turns skips work; `cond` under vmap cannot."""
    rows = update.rows_of(indices, trainer.micro_batch)

    def apply(row: Array) -> Array:
        return update.forward(trainer, params, clips.features[update.filled(row)])

    blank = jnp.zeros((len(rows), *jax.eval_shape(apply, rows[0]).shape))
    logits = jax.lax.fori_loop(
        0, due * len(rows), lambda i, logits: logits.at[i].set(apply(rows[i])), blank
    )
    return logits.reshape(rows.size, -1)[: len(indices)]
