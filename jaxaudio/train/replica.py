"""One seed on one fold, as pure functions: `state = run(trainer, init(...), ...)`.

Everything that differs between replicas is an array, so they all share one compiled program.
Everything that a replica remembers is in its `State`, and its randomness is a function of its key
and the epoch, so stopping and continuing cannot change the result.
"""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Float, Int, PRNGKeyArray

from jaxaudio.augment.policy import Augment

PADDING = -1  # Ends a list of clip indices, so that folds of any size have one shape.
SIDES = ("train", "validation", "test")
EVALUATIONS = 10  # How many points a held-out learning curve has.
_EXAMPLES = 128
_WARM_UP = 0.1  # Of training, if the learning rate decays.


@dataclasses.dataclass(frozen=True, eq=False)
class Trainer:
    """What all replicas have in common, and the compiler may treat as constant.

    Attributes:
        epochs: Including those of `pretraining`.
        micro_batch: How many clips pass through the network together. A batch's gradient is the
            sum over its micro-batches, so this changes speed and memory, not the mathematics.
        targets: What the network should answer to each label.
        augment: Makes a training batch's inputs from `Clips.waves`, if any, or else `features`.
        augment_inside: Comes between the model's `features` and its `classify`.
        dtype: What the network computes in. Weights, their updates and the loss stay float32.
        decay: Whether the learning rate rises from 0 and falls to 0, in straight lines.
        balance: If given, an epoch draws its clips, and a label with n of them has n ** balance
            times less chance for each. So 1 makes all labels equally common.
        pretraining: In so many first epochs, it lowers the model's `unlabelled_loss` instead.
        multi_label: Whether each class is a question of its own, or just one is right.
        paired: Whether neighbours in a batch mix, so that a micro-batch must be even.
    """

    model: nn.Module
    optimizer: optax.GradientTransformation
    epochs: int
    batch_size: int
    micro_batch: int
    targets: Float[np.ndarray, "labels classes"]
    augment: Augment | None = None
    augment_inside: Augment | None = None
    dtype: str = "float32"
    decay: bool = False
    balance: float | None = None
    pretraining: int = 0
    multi_label: bool = False
    paired: bool = False


class Clips(NamedTuple):
    """The whole data set.

    `features` and `waves` are arrays on the device, or anything else that clip numbers can index.

    Attributes:
        waves: Only if augmentation starts from them.
        shares: For `Trainer.balance`, how much of a whole clip each one is, if some are pieces.
    """

    features: Any
    labels: Any
    waves: Any = None
    shares: Any = None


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


def step(
    trainer: Trainer,
    key: PRNGKeyArray,
    params: Any,
    opt_state: Any,
    batch: Int[Array, " batch"],
    clips: Clips,
    rate: Float[Array, ""] | float = 1.0,
    labelled: bool = True,
) -> tuple[Any, Any, Float[Array, " 2"]]:
    """One update, scaled by `rate`. Also returns the summed loss and hits before it."""
    count = (batch != PADDING).sum()
    micro_batches = _rows(batch, trainer.micro_batch)
    examples = functools.partial(_examples, trainer, key, clips)
    # Features are augmented fastest all at once. Waves can be too large for that.
    ready = None
    if labelled and trainer.augment and clips.waves is None:
        whole = examples(micro_batches.ravel())
        ready = jax.tree.map(lambda x: x.reshape(*micro_batches.shape, *x.shape[1:]), whole)

    def loss(params: Any, i: Array) -> tuple[Array, Array]:
        indices = micro_batches[i]
        apply = functools.partial(_apply, trainer, params, key=jax.random.fold_in(key, ~indices[0]))
        if labelled:
            own = jax.tree.map(lambda x: x[i], ready) if ready else examples(indices)
            totals = _totals(trainer, *_answers(trainer, apply, *own), indices)
        else:
            losses = apply(clips.features[_filled(indices)], "unlabelled_loss")
            totals = jnp.stack([losses.sum(where=indices != PADDING), 0])
        return totals[0] / jnp.maximum(count, 1), totals

    def accumulate(i: Any, sums: Any) -> Any:
        return optax.tree.add(sums, jax.grad(loss, has_aux=True)(params, jnp.asarray(i)))

    needed = 1 if len(micro_batches) == 1 else -(-count // trainer.micro_batch)
    zeros = optax.tree.zeros_like(params), jnp.zeros(2)
    grads, totals = jax.lax.fori_loop(0, needed, accumulate, zeros)
    updates, next_opt_state = trainer.optimizer.update(grads, opt_state, params)
    updated = optax.apply_updates(params, optax.tree.scale(rate, updates)), next_opt_state
    # A small fold can end on a batch of pure padding, when momentum must not move the weights.
    params, opt_state = optax.tree.where(count > 0, updated, (params, opt_state))
    return params, opt_state, totals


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
    turns = jnp.arange(_rows(indices, trainer.batch_size).size)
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
    batches = _rows(indices, trainer.batch_size)
    within = (jnp.arange(len(batches)) + 0.5) / (batches[:, 0] != PADDING).sum()
    progress = (state.epoch - first + within) / (end - first)
    rates = jnp.minimum(progress / _WARM_UP, (1 - progress) / (1 - _WARM_UP))
    # Counted from the other end of the integers, so that it is never the key of a shuffle.
    keys = jax.random.split(jax.random.fold_in(replica.key, ~state.epoch), len(batches))

    def scan_step(carry: tuple[Any, Any], own: Any) -> tuple[tuple[Any, Any], Array]:
        key, batch, rate = own
        rate = rate if trainer.decay else 1.0
        params, opt_state, totals = step(trainer, key, *carry, batch, clips, rate, labelled)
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
        totals = _totals(trainer, logits, targets, indices)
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
    rows = _rows(indices, trainer.micro_batch)

    def apply(row: Array) -> Array:
        return _apply(trainer, params, clips.features[_filled(row)])

    blank = jnp.zeros((len(rows), *jax.eval_shape(apply, rows[0]).shape))
    logits = jax.lax.fori_loop(
        0, due * len(rows), lambda i, logits: logits.at[i].set(apply(rows[i])), blank
    )
    return logits.reshape(rows.size, -1)[: len(indices)]


def _examples(
    trainer: Trainer, key: PRNGKeyArray, clips: Clips, indices: Int[Array, " n"]
) -> tuple[Array, Array, Float[Array, "n classes"]]:
    """Training clips' keys, inputs and targets. A clip is augmented alike in any micro-batch."""
    filled = _filled(indices)
    keys = jax.vmap(functools.partial(jax.random.fold_in, key))(filled)
    x = (clips.features if clips.waves is None else clips.waves)[filled]
    targets = jnp.asarray(trainer.targets)[clips.labels[filled]]
    return keys, *(trainer.augment(keys, x, targets) if trainer.augment else (x, targets))


def _answers(
    trainer: Trainer, apply: Callable[..., Array], keys: Array, x: Array, targets: Array
) -> tuple[Float[Array, "n classes"], Float[Array, "n classes"]]:
    """Logits, and their targets."""
    if not trainer.augment_inside:
        return apply(x), targets
    x, targets = trainer.augment_inside(keys, apply(x, "features"), targets)
    return apply(x, "classify"), targets


def _apply(
    trainer: Trainer, params: Any, x: Array, method: str = "__call__", key: Array | None = None
) -> Array:
    """Drops out only if given a key."""
    params, x = optax.tree.cast((params, x), trainer.dtype)
    rngs = None if key is None else {"dropout": key}
    return jnp.asarray(
        trainer.model.apply({"params": params}, x, rngs=rngs, method=method), jnp.float32
    )


def _totals(
    trainer: Trainer,
    logits: Float[Array, "n classes"],
    targets: Float[Array, "n classes"],
    indices: Int[Array, " n"],
) -> Float[Array, " 2"]:
    """The summed cross-entropy, and the number of wholly right answers."""
    if trainer.multi_label:
        losses = optax.sigmoid_binary_cross_entropy(logits, targets).sum(axis=1)
        hits = ((logits > 0) == (targets > 0.5)).all(axis=1)
    else:
        losses = optax.softmax_cross_entropy(logits, targets)
        hits = logits.argmax(axis=1) == targets.argmax(axis=1)
    return jnp.stack([losses, hits]).sum(axis=1, where=indices != PADDING)


def _filled(indices: Int[Array, " n"]) -> Int[Array, " n"]:
    """Padding repeats the last clip of this very list, so that no clip of another side is ever read."""
    return indices[
        jnp.minimum(jnp.arange(len(indices)), jnp.maximum((indices != PADDING).sum() - 1, 0))
    ]


def _rows(indices: Int[Array, " n"], width: int) -> Int[Array, "rows width"]:
    padded = jnp.pad(indices, (0, -len(indices) % width), constant_values=PADDING)
    return padded.reshape(-1, width)
