"""One update of one network."""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Float, Int, PRNGKeyArray

from jaxaudio.train import sampling
from jaxaudio.train.trainer import PADDING, Batch, Data, Trainer


class Learner(NamedTuple):
    """What an update changes."""

    params: Any
    model_state: Any
    opt_state: Any


def update(
    trainer: Trainer,
    key: PRNGKeyArray,
    learner: Learner,
    indices: Int[Array, " batch"],
    data: Data,
    pace: Float[Array, ""] | float = 1.0,
) -> tuple[Learner, Float[Array, " 2"]]:
    """Returns the learner after one update, and the batch's summed loss and hits before it."""
    sampler, count = trainer.sampler, (indices != PADDING).sum()
    micro_batches = sampling.rows_of(indices, sampler.micro_batch)
    examples = sampling.filled(micro_batches.ravel()).reshape(micro_batches.shape)
    places = jnp.arange(examples.size).reshape(examples.shape)

    def make(places: Array, examples: Array) -> Batch:
        # A key for each place, so that an example that is drawn twice is augmented in two ways.
        keys = jax.vmap(functools.partial(jax.random.fold_in, key))(places)
        return sampler.batch(keys, examples, data)

    if sampler.at_once:
        whole = make(places.ravel(), examples.ravel())
        ready = jax.tree.map(lambda x: x.reshape(*examples.shape, *x.shape[1:]), whole)

    def loss(params: Any, model_state: Any, i: Array) -> tuple[Array, tuple[Array, Any]]:
        batch = (
            jax.tree.map(lambda x: x[i], ready) if sampler.at_once else make(places[i], examples[i])
        )
        # Counted from the other end of the integers, so that it is never an example's key.
        outcome = trainer.loss_fn(params, model_state, jax.random.fold_in(key, ~i), batch)
        is_real = micro_batches[i] != PADDING
        totals = jnp.stack([outcome.losses, outcome.hits]).sum(axis=1, where=is_real)
        return totals[0] / jnp.maximum(count, 1), (totals, outcome.model_state)

    def accumulate(i: Any, carry: Any) -> Any:
        sums, model_state = carry
        gradient = jax.grad(loss, has_aux=True)
        grads, (totals, model_state) = gradient(learner.params, model_state, jnp.asarray(i))
        return optax.tree.add(sums, (grads, totals)), model_state

    needed = 1 if len(micro_batches) == 1 else sampling.batches_for(count, sampler.micro_batch)
    start = (optax.tree.zeros_like(learner.params), jnp.zeros(2)), learner.model_state
    (grads, totals), model_state = jax.lax.fori_loop(0, needed, accumulate, start)
    updates, opt_state = trainer.optimizer.update(grads, learner.opt_state, learner.params)
    params = optax.apply_updates(learner.params, optax.tree.scale(pace, updates))
    # A small fold can end on a batch of pure padding, when momentum must not move the weights.
    return optax.tree.where(count > 0, Learner(params, model_state, opt_state), learner), totals
