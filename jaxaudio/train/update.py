"""One update of one network: a batch's examples, its loss, and the step that lowers it."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Float, Int, PRNGKeyArray

from jaxaudio.train.trainer import PADDING, Clips, Trainer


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
    micro_batches = rows_of(batch, trainer.micro_batch)
    examples = functools.partial(_examples, trainer, key, clips)
    # Features are augmented fastest all at once. Waves can be too large for that.
    ready = None
    if labelled and trainer.augment and clips.waves is None:
        whole = examples(micro_batches.ravel())
        ready = jax.tree.map(lambda x: x.reshape(*micro_batches.shape, *x.shape[1:]), whole)

    def loss(params: Any, i: Array) -> tuple[Array, Array]:
        indices = micro_batches[i]
        apply = functools.partial(
            forward, trainer, params, key=jax.random.fold_in(key, ~indices[0])
        )
        if labelled:
            own = jax.tree.map(lambda x: x[i], ready) if ready else examples(indices)
            totals = totals_of(trainer, *_answers(trainer, apply, *own), indices)
        else:
            losses = apply(clips.features[filled(indices)], "unlabelled_loss")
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


def _examples(
    trainer: Trainer, key: PRNGKeyArray, clips: Clips, indices: Int[Array, " n"]
) -> tuple[Array, Array, Float[Array, "n classes"]]:
    """Training clips' keys, inputs and targets. A clip is augmented alike in any micro-batch."""
    own = filled(indices)
    keys = jax.vmap(functools.partial(jax.random.fold_in, key))(own)
    x = (clips.features if clips.waves is None else clips.waves)[own]
    targets = jnp.asarray(trainer.targets)[clips.labels[own]]
    if trainer.augment:
        x, targets = trainer.augment(keys, x, targets)
    return keys, x, targets


def _answers(
    trainer: Trainer, apply: Callable[..., Array], keys: Array, x: Array, targets: Array
) -> tuple[Float[Array, "n classes"], Float[Array, "n classes"]]:
    """Logits, and their targets."""
    if not trainer.augment_inside:
        return apply(x), targets
    x, targets = trainer.augment_inside(keys, apply(x, "features"), targets)
    return apply(x, "classify"), targets


def forward(
    trainer: Trainer, params: Any, x: Array, method: str = "__call__", key: Array | None = None
) -> Array:
    """Drops out only if given a key."""
    params, x = optax.tree.cast((params, x), trainer.dtype)
    rngs = None if key is None else {"dropout": key}
    return jnp.asarray(
        trainer.model.apply({"params": params}, x, rngs=rngs, method=method), jnp.float32
    )


def totals_of(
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


def filled(indices: Int[Array, " n"]) -> Int[Array, " n"]:
    """Padding repeats the last clip of this very list, so no clip of another side is read."""
    return indices[
        jnp.minimum(jnp.arange(len(indices)), jnp.maximum((indices != PADDING).sum() - 1, 0))
    ]


def rows_of(indices: Int[Array, " n"], width: int) -> Int[Array, "rows width"]:
    padded = jnp.pad(indices, (0, -len(indices) % width), constant_values=PADDING)
    return padded.reshape(-1, width)
