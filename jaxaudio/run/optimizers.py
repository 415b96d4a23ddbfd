"""From a config's optimiser and schedule to an optax transformation."""

import functools
import inspect
import math
from collections.abc import Callable
from typing import Any

import jax
import optax
from ml_collections import FrozenConfigDict

from jaxaudio.errors import UserError
from jaxaudio.run import names

EXACT = "exact"  # As `config.train.optimizer`, it solves a linear model and takes no steps.
_ADAM_SHARE = 0.15  # Of Muon's learning rate, for the weights that it leaves to Adam.
_LEAST_INPUTS = 32  # A layer with fewer is a first one.


def maker(
    config: FrozenConfigDict, *, steps: int, last_layer: tuple[str, ...] = ()
) -> Callable[[Any], optax.GradientTransformation]:
    """Returns a function from the learning rate, which may be traced, to the optimiser.

    Args:
        steps: About how many updates there will be.
        last_layer: The path of the layer that makes the logits.
    """
    name, schedule = config.train.optimizer, None
    built_in: dict[str, Any] = {
        "adam": adam,
        "muon": functools.partial(muon, last_layer=last_layer),
    }
    built_in[EXACT] = lambda _: optax.set_to_zero()
    chosen: Any = built_in.get(name) or names.resolve(_in_optax(name), "train.optimizer")
    if config.train.schedule:
        schedule = names.resolve(config.train.schedule, "train.schedule")
    if hasattr(chosen, "update"):
        if schedule:
            raise UserError(
                "config.train.optimizer is made already, so config.train.schedule cannot reach it. "
                "Give the schedule to the optimiser itself."
            )
        return lambda _: chosen

    def make(learning_rate: Any) -> optax.GradientTransformation:
        if schedule and "steps" in inspect.signature(schedule).parameters:
            return chosen(schedule(learning_rate, steps=steps))
        return chosen(schedule or learning_rate)

    return make


def is_built_in(name: str) -> bool:
    return _in_optax(name) != name or name in ("muon", EXACT)


def adam(learning_rate: Any) -> optax.GradientTransformation:
    return optax.adam(learning_rate, eps=1e-7)  # Keras's epsilon, as in the thesis.


def muon(learning_rate: Any, last_layer: tuple[str, ...]) -> optax.GradientTransformation:
    """Returns Muon, which orthogonalises hidden layers' updates. The others do better with Adam."""

    def as_matrix(path: Any, weights: Any) -> optax.contrib.MuonDimensionNumbers | None:
        *layer, name = (entry.key for entry in path)
        is_first = math.prod(weights.shape[:-1]) < _LEAST_INPUTS
        if name != "kernel" or tuple(layer) == last_layer or is_first:
            return None
        return optax.contrib.MuonDimensionNumbers(tuple(range(weights.ndim - 1)), weights.ndim - 1)

    def for_adam(step: Any) -> Any:
        return _ADAM_SHARE * learning_rate(step)

    return optax.contrib.muon(
        learning_rate,
        beta=0.9,
        weight_decay=0.01,
        adam_learning_rate=for_adam if callable(learning_rate) else _ADAM_SHARE * learning_rate,
        muon_weight_dimension_numbers=lambda params: jax.tree.map_with_path(as_matrix, params),
    )


def _in_optax(name: str) -> str:
    """Makes optax:sgd of sgd, and leaves any other name as it is."""
    found = getattr(optax, name, None)
    is_optimizer = (
        inspect.isfunction(found) and "learning_rate" in inspect.signature(found).parameters
    )
    return f"optax:{name}" if is_optimizer else name
