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
import optax
from jaxtyping import Array, Float, Int, PRNGKeyArray

PADDING = -1  # Ends a list of clip indices, so that folds of any size have one shape.
SIDES = ("train", "validation", "test")
EVALUATIONS = 10  # How many points a held-out learning curve has.
_EXAMPLES = 128


@dataclasses.dataclass(frozen=True)
class Trainer:
    """What all replicas have in common, and the compiler may treat as constant.

    Attributes:
        micro_batch: How many clips pass through the network together. A batch's gradient is the
            sum over its micro-batches, so this changes speed and memory, not the mathematics.
        augment: From a key and a training clip's waveform to its features, if they are to be
            drawn afresh in each epoch.
        dtype: What the network computes in. Weights, their updates and the loss stay float32.
    """

    model: nn.Module
    optimizer: optax.GradientTransformation
    epochs: int
    batch_size: int
    micro_batch: int
    augment: Callable[[PRNGKeyArray, Array], Array] | None = None
    dtype: str = "float32"


class Clips(NamedTuple):
    """The whole data set. Only `Trainer.augment` needs `waves`.

    `features` and `waves` are arrays on the device, or anything else that clip numbers can index.
    """

    features: Any
    labels: Any
    waves: Any = None


class Replica(NamedTuple):
    """A seed's key, and a fold's indices into `Clips`, each list ending in any `PADDING`."""

    key: PRNGKeyArray
    train: Int[Array, " n_train"]
    validation: Int[Array, " n_validation"]
    test: Int[Array, " n_test"]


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
    return State(
        epoch=jnp.int32(0),
        params=variables["params"],
        opt_state=trainer.optimizer.init(variables["params"]),
        history=jnp.full((trainer.epochs, len(SIDES), 2), jnp.nan, jnp.float32),
        test_logits=jnp.zeros((len(replica.test), logits.shape[-1])),
        validation_logits=jnp.zeros((len(replica.validation), logits.shape[-1])),
    )


def run(
    trainer: Trainer, state: State, replica: Replica, until: Int[Array, ""], clips: Clips
) -> State:
    """Trains on from `state` until `until` epochs are done."""
    epoch = functools.partial(_epoch, trainer, replica, clips)
    return jax.lax.while_loop(lambda state: state.epoch < until, epoch, state)


def step(
    trainer: Trainer,
    key: PRNGKeyArray,
    params: Any,
    opt_state: Any,
    batch: Int[Array, " batch"],
    clips: Clips,
) -> tuple[Any, Any, Float[Array, " 2"]]:
    """One update. Returns params, optimiser state, and the summed loss and hits before it."""
    count = (batch != PADDING).sum()
    micro_batches = _rows(batch, trainer.micro_batch)

    def loss(params: Any, indices: Array) -> tuple[Array, Array]:
        totals = _totals(_logits(trainer, params, indices, clips, key), indices, clips)
        return totals[0] / jnp.maximum(count, 1), totals

    def accumulate(i: Any, sums: Any) -> Any:
        return optax.tree.add(sums, jax.grad(loss, has_aux=True)(params, micro_batches[i]))

    needed = 1 if len(micro_batches) == 1 else -(-count // trainer.micro_batch)
    zeros = optax.tree.zeros_like(params), jnp.zeros(2)
    grads, totals = jax.lax.fori_loop(0, needed, accumulate, zeros)
    updates, next_opt_state = trainer.optimizer.update(grads, opt_state, params)
    updated = optax.apply_updates(params, updates), next_opt_state
    # A small fold can end on a batch of pure padding, when momentum must not move the weights.
    params, opt_state = optax.tree.where(count > 0, updated, (params, opt_state))
    return params, opt_state, totals


def _epoch(trainer: Trainer, replica: Replica, clips: Clips, state: State) -> State:
    draws = jax.random.uniform(jax.random.fold_in(replica.key, state.epoch), replica.train.shape)
    # Counted from the other end of the integers, so that it is never the key of a shuffle.
    augment_key = jax.random.fold_in(replica.key, ~state.epoch)
    shuffled = replica.train[jnp.argsort(jnp.where(replica.train == PADDING, jnp.inf, draws))]

    def scan_step(carry: tuple[Any, Any], batch: Array) -> tuple[tuple[Any, Any], Array]:
        params, opt_state, totals = step(trainer, augment_key, *carry, batch, clips)
        return (params, opt_state), totals

    (params, opt_state), train_totals = jax.lax.scan(
        scan_step, (state.params, state.opt_state), _rows(shuffled, trainer.batch_size)
    )

    epochs_left = trainer.epochs - state.epoch - 1
    due = epochs_left % -(-trainer.epochs // EVALUATIONS) == 0
    held_out = jnp.concatenate([replica.validation, replica.test])
    logits = _predict(trainer, params, held_out, clips, due)
    validation_logits, test_logits = jnp.split(logits, [len(replica.validation)])
    totals = [
        train_totals.sum(axis=0),
        jnp.where(due, _totals(validation_logits, replica.validation, clips), jnp.nan),
        jnp.where(due, _totals(test_logits, replica.test, clips), jnp.nan),
    ]
    counts = [(getattr(replica, side) != PADDING).sum() for side in SIDES]
    history = state.history.at[state.epoch].set(jnp.stack(totals) / jnp.stack(counts)[:, None])
    latest = optax.tree.where(due, (test_logits, validation_logits), state[-2:])
    return State(state.epoch + 1, params, opt_state, history, *latest)


def _predict(
    trainer: Trainer, params: Any, indices: Int[Array, " n"], clips: Clips, due: Array
) -> Float[Array, "n classes"]:
    """Logits if `due`, else zeros. A loop of no turns skips work; `cond` under vmap cannot."""
    rows = _rows(indices, trainer.micro_batch)
    apply = functools.partial(_logits, trainer, params, clips=clips)
    blank = jnp.zeros((len(rows), *jax.eval_shape(apply, rows[0]).shape))
    logits = jax.lax.fori_loop(
        0, due * len(rows), lambda i, logits: logits.at[i].set(apply(rows[i])), blank
    )
    return logits.reshape(rows.size, -1)[: len(indices)]


def _logits(
    trainer: Trainer,
    params: Any,
    indices: Int[Array, " n"],
    clips: Clips,
    key: PRNGKeyArray | None = None,
) -> Float[Array, "n classes"]:
    """Augments and drops out only if given a key. A clip is augmented alike in any batch."""
    # Padding repeats a clip of this very list, so that no clip of another side is ever read.
    indices = jnp.where(indices == PADDING, indices[0], indices)
    if key is None or trainer.augment is None or clips.waves is None:
        inputs = clips.features[indices]
    else:
        keys = jax.vmap(functools.partial(jax.random.fold_in, key))(indices)
        inputs = jax.vmap(trainer.augment)(keys, clips.waves[indices])
    params, inputs = optax.tree.cast((params, inputs), trainer.dtype)
    rngs = None if key is None else {"dropout": jax.random.fold_in(key, ~indices[0])}
    return jnp.asarray(trainer.model.apply({"params": params}, inputs, rngs=rngs), jnp.float32)


def _totals(
    logits: Float[Array, "n classes"], indices: Int[Array, " n"], clips: Clips
) -> Float[Array, " 2"]:
    """The summed cross-entropy, and the number of right answers."""
    labels = clips.labels[indices]
    losses = optax.softmax_cross_entropy_with_integer_labels(logits, labels)
    return jnp.stack([losses, logits.argmax(-1) == labels]).sum(axis=1, where=indices != PADDING)


def _rows(indices: Int[Array, " n"], width: int) -> Int[Array, "rows width"]:
    padded = jnp.pad(indices, (0, -len(indices) % width), constant_values=PADDING)
    return padded.reshape(-1, width)
