"""The order of an epoch's examples, and lists of indices that end in padding."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, PRNGKeyArray

from jaxaudio.train.trainer import PADDING, Indices

_MARGIN = 1e-3  # Keeps evenly spaced points off the very ends of the weights' range.


def shuffled(key: PRNGKeyArray, indices: Int[Array, " n"]) -> Int[Array, " n"]:
    """Returns each index once, with the padding still last."""
    draws = jax.random.uniform(key, indices.shape)
    return indices[jnp.argsort(jnp.where(indices == PADDING, jnp.inf, draws))]


def balanced(
    key: PRNGKeyArray,
    indices: Int[Array, " n"],
    labels: Int[Array, " n"],
    weights: Float[Array, " n"],
    *,
    num_labels: int,
    balance: float | Float[Array, ""],
    batch_size: int,
) -> Indices:
    """Returns whole batches, in which rare labels are drawn more often.

    An example's chance is its weight, divided by its label's total weight to the power `balance`.
    So 0 keeps the labels' proportions, and 1 makes all equally common.
    """
    present = indices != PADDING
    weights = present * weights
    label_weights = jax.ops.segment_sum(weights, labels, num_labels)
    chances = jnp.where(present, weights / label_weights[labels] ** balance, 0)
    mix_key, offset_key, order_key = jax.random.split(key, 3)
    mixed = jax.random.permutation(mix_key, len(indices))
    totals = jnp.cumsum(chances[mixed])
    count = batches_for(present.sum(), batch_size) * batch_size
    turns = jnp.arange(rows_of(indices, batch_size).size)
    # Evenly spaced points, not independent ones, so that each example comes as often as it should.
    points = (turns + jax.random.uniform(offset_key, minval=_MARGIN, maxval=1 - _MARGIN)) / count
    drawn = indices[mixed[jnp.searchsorted(totals, jnp.minimum(points, 1) * totals[-1])]]
    return shuffled(order_key, jnp.where(turns < count, drawn, PADDING))


def batches_for(count: Int[Array, ""], size: int) -> Int[Array, ""]:
    """Returns how many batches of that size it takes to hold `count` examples."""
    return (count + size - 1) // size


def filled(indices: Int[Array, " n"]) -> Int[Array, " n"]:
    """Returns the list with its padding replaced by its own examples, and so by no held-out one.

    They repeat in turn, which keeps a batch's statistics near those of its real examples.
    """
    return indices[jnp.arange(len(indices)) % jnp.maximum((indices != PADDING).sum(), 1)]


def rows_of(indices: Int[Array, " n"], width: int) -> Int[Array, "rows width"]:
    padded = jnp.pad(indices, (0, -len(indices) % width), constant_values=PADDING)
    return padded.reshape(-1, width)
