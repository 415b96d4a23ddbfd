"""Muon (Jordan and others, 2024): momentum whose singular values are all brought near 1.

It takes the steps of `optax.contrib.muon`, with a third of the products for a tall matrix.
"""

import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Float

_ADAM_SHARE = 0.15  # Of the learning rate, for the weights that it leaves to Adam.
_LEAST_INPUTS = 32  # A layer with fewer is a first one.
_MOMENTUM = 0.9
_WEIGHT_DECAY = 0.01
_POLYNOMIAL = 3.4445, -4.7750, 2.0315  # Each iteration takes s to as + bs³ + cs⁵.
_ITERATIONS = 5


class _State(NamedTuple):
    count: Any
    mu: Any


def muon(learning_rate: Any, last_layer: tuple[str, ...]) -> optax.GradientTransformation:
    """Returns Muon for the hidden layers' kernels. All other weights do better with Adam."""

    def label(path: Any, weights: Any) -> str:
        *layer, name = (entry.key for entry in path)
        is_first = math.prod(weights.shape[:-1]) < _LEAST_INPUTS
        return "adam" if name != "kernel" or tuple(layer) == last_layer or is_first else "muon"

    def for_adam(step: Any) -> Any:
        return _ADAM_SHARE * learning_rate(step)

    adams_rate = for_adam if callable(learning_rate) else _ADAM_SHARE * learning_rate
    own = optax.chain(
        optax.GradientTransformation(_no_momentum, _with_momentum),
        optax.stateless_with_tree_map(lambda update, _: _direction(jnp.asarray(update))),
        optax.add_decayed_weights(_WEIGHT_DECAY),
        optax.scale_by_learning_rate(learning_rate),
    )
    by_label = {"muon": own, "adam": optax.adamw(adams_rate, weight_decay=0.0, nesterov=True)}
    return optax.partition(by_label, lambda params: jax.tree.map_with_path(label, params))


def _no_momentum(params: Any) -> _State:
    return _State(jnp.int32(0), optax.tree.zeros_like(params))


def _with_momentum(updates: Any, state: Any, params: Any = None) -> tuple[Any, _State]:
    """Returns Nesterov's look ahead, without the bias of a mean that started at zero."""
    count, mu = state.count + 1, optax.tree.update_moment(updates, state.mu, _MOMENTUM, 1)
    old = optax.tree.bias_correction(mu, _MOMENTUM, count + 1)
    new = optax.tree.bias_correction(updates, _MOMENTUM, count)
    return optax.tree.update_moment(new, old, _MOMENTUM, 1), _State(count, mu)


def _direction(update: Float[Array, "*inputs outputs"]) -> Float[Array, "*inputs outputs"]:
    matrix = update.reshape(-1, update.shape[-1])
    inputs, outputs = matrix.shape
    if inputs >= outputs:
        return _orthogonal(matrix).reshape(update.shape)
    return math.sqrt(outputs / inputs) * _orthogonal(matrix.T).T.reshape(update.shape)


@jax.default_matmul_precision("highest")  # The iterations magnify the Gram matrix's errors.
def _orthogonal(x: Float[Array, "rows columns"]) -> Float[Array, "rows columns"]:
    """Returns x after Newton-Schulz iterations.

    Each multiplies x by a polynomial of its Gram matrix. So they can all be worked out on that
    small matrix, and x itself takes part in just two products.
    """
    x = x / (jnp.linalg.norm(x) + 1e-8)
    (a, b, c), identity = _POLYNOMIAL, jnp.eye(x.shape[1], dtype=x.dtype)

    def iterate(_: Any, so_far: tuple[Array, Array]) -> tuple[Array, Array]:
        gram, product = so_far
        factor = a * identity + b * gram + c * gram @ gram
        return factor @ gram @ factor, product @ factor

    return x @ jax.lax.fori_loop(0, _ITERATIONS, iterate, (x.T @ x, identity))[1]
