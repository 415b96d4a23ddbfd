"""One replica's training as pure functions: `state = run(stages, init(...), ...)`.

Everything that differs between replicas is an array, so they all share one compiled program.
Everything that a replica remembers is in its `State`, and its randomness is a function of its key
and the epoch, so stopping and continuing cannot change the result.
"""

import functools
import math
from typing import Any

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Bool, Float, Int

from jaxaudio.train import sampling, step
from jaxaudio.train.trainer import PADDING, SIDES, Data, Indices, Replica, Stages, State, Trainer

EVALUATIONS = 10  # How many points a held-out learning curve has.
_WARM_UP = 0.1  # Of a stage, in `rise_and_fall`.


def init(stages: Stages, replica: Replica, data: Data) -> State:
    """Returns the state before any training, with the weights that any of the stages needs."""
    trainers = stages(replica.hyperparameters)
    params: Any = {}
    model_state: Any = {}
    outputs = 0
    for trainer in trainers:
        own_params, own_state = trainer.init(replica, data)
        params, model_state = _merged(params, own_params), _merged(model_state, own_state)
    if evaluator := trainers[-1].evaluator:
        one = replica.train[:1]
        outputs = jax.eval_shape(evaluator.outputs, params, model_state, one, data).shape[1]
    epochs = sum(trainer.epochs for trainer in trainers)
    return State(
        epoch=jnp.int32(0),
        params=params,
        model_state=model_state,
        opt_state=trainers[0].optimizer.init(params),
        history=jnp.full((epochs, len(SIDES), 2), jnp.nan, jnp.float32),
        test_logits=jnp.zeros((len(replica.test), outputs)),
        validation_logits=jnp.zeros((len(replica.validation), outputs)),
    )


def run(stages: Stages, state: State, replica: Replica, until: Int[Array, ""], data: Data) -> State:
    """Trains on from `state`, and returns the state when `until` epochs are done."""
    first = 0
    for trainer in stages(replica.hyperparameters):
        if first:  # The momentum of the stage before is of no use for another loss.
            fresh = trainer.optimizer.init(state.params)
            opt_state = optax.tree.where(state.epoch == first, fresh, state.opt_state)
            state = state._replace(opt_state=opt_state)
        end = jnp.minimum(until, first + trainer.epochs)
        epoch = functools.partial(_epoch, trainer, first, replica, data)
        state = jax.lax.while_loop(lambda state, end=end: state.epoch < end, epoch, state)  # type: ignore[misc]
        first += trainer.epochs
    return state


def rise_and_fall(done: Float[Array, "*shape"]) -> Float[Array, "*shape"]:
    """Returns a pace that rises from 0 to 1 and falls to 0 again, in straight lines."""
    return jnp.minimum(done / _WARM_UP, (1 - done) / (1 - _WARM_UP))


def _merged(first: Any, second: Any) -> Any:
    """Returns nested dictionaries with the leaves of both. Where both have one, the second wins."""
    if not (isinstance(first, dict) and isinstance(second, dict)):
        return second
    return first | {name: _merged(first.get(name), own) for name, own in second.items()}


def _epoch(trainer: Trainer, first: int, replica: Replica, data: Data, state: State) -> State:
    """Returns the state after one more epoch of a stage that began with the epoch `first`."""
    indices = trainer.sampler.order(jax.random.fold_in(replica.key, state.epoch), replica, data)
    batches = sampling.rows_of(indices, trainer.sampler.batch_size)
    within = (jnp.arange(len(batches)) + 0.5) / (batches[:, 0] != PADDING).sum()
    done = (state.epoch - first + within) / trainer.epochs
    # Counted from the other end of the integers, so that it is never the key of an order.
    keys = jax.random.split(jax.random.fold_in(replica.key, ~state.epoch), len(batches))

    def update(learner: step.Learner, own: Any) -> tuple[step.Learner, Array]:
        key, batch, done = own
        return step.update(trainer, key, learner, batch, data, trainer.pace(done))

    learner = step.Learner(state.params, state.model_state, state.opt_state)
    learner, totals = jax.lax.scan(update, learner, (keys, batches, done))
    means = totals.sum(axis=0) / (indices != PADDING).sum()
    state = state._replace(**learner._asdict(), history=state.history.at[state.epoch, 0].set(means))
    if trainer.evaluator:
        end = first + trainer.epochs
        is_due = (end - state.epoch - 1) % math.ceil(end / EVALUATIONS) == 0
        state = _evaluated(trainer, replica, data, state, is_due)
    return state._replace(epoch=state.epoch + 1)


def _evaluated(
    trainer: Trainer, replica: Replica, data: Data, state: State, is_due: Bool[Array, ""]
) -> State:
    """Returns the state with its held-out outputs and scores, if they are due."""
    evaluator, held_out = trainer.evaluator, jnp.concatenate([replica.validation, replica.test])
    assert evaluator is not None
    rows = sampling.rows_of(held_out, trainer.sampler.micro_batch)

    def evaluate_row(i: Any, outputs: Array) -> Array:
        indices = jnp.maximum(rows[i], 0)  # The outputs for padding are never used.
        return outputs.at[i].set(evaluator.outputs(state.params, state.model_state, indices, data))

    def means(outputs: Array, indices: Indices) -> Array:
        scores = jnp.stack(evaluator.score(outputs, indices, data))
        return jnp.where(is_due, scores.mean(axis=1, where=indices != PADDING), jnp.nan)

    # A loop of no turns skips the work. Under vmap, `cond` would not.
    blank = jnp.zeros((*rows.shape, state.test_logits.shape[1]))
    outputs = jax.lax.fori_loop(0, is_due * len(rows), evaluate_row, blank)
    outputs = outputs.reshape(rows.size, -1)[: len(held_out)]
    validation, test = jnp.split(outputs, [len(replica.validation)])
    scores = jnp.stack([means(validation, replica.validation), means(test, replica.test)])
    return state._replace(
        history=state.history.at[state.epoch, 1:].set(scores),
        test_logits=jnp.where(is_due, test, state.test_logits),
        validation_logits=jnp.where(is_due, validation, state.validation_logits),
    )
