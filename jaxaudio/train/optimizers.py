"""The optimisers that `config.train.optimizer` names."""

import math
from typing import Any

import jax
import optax

_ADAM_SHARE = 0.15  # Of Muon's learning rate, for the weights that it leaves to Adam.
_LEAST_INPUTS = 32


def make(name: str, learning_rate: float) -> optax.GradientTransformation:
    if name == "adam":
        return optax.adam(learning_rate, eps=1e-7)
    return optax.contrib.muon(
        learning_rate,
        beta=0.9,
        weight_decay=0.01,
        adam_learning_rate=_ADAM_SHARE * learning_rate,
        muon_weight_dimension_numbers=lambda params: jax.tree.map_with_path(_as_matrix, params),
    )


def _as_matrix(path: Any, weights: Any) -> optax.contrib.MuonDimensionNumbers | None:
    """Muon orthogonalises the updates of hidden layers. First and last layers do better without."""
    layer, name = path[0].key, path[-1].key
    if name != "kernel" or layer == "logits" or math.prod(weights.shape[:-1]) < _LEAST_INPUTS:
        return None
    return optax.contrib.MuonDimensionNumbers(tuple(range(weights.ndim - 1)), weights.ndim - 1)
