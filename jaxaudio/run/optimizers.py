"""From a config's optimiser and schedule to an optax transformation."""

import functools
import inspect
from collections.abc import Callable
from typing import Any

import optax
from ml_collections import FrozenConfigDict

from jaxaudio.errors import UserError
from jaxaudio.run import names
from jaxaudio.run.muon import muon

EXACT = "exact"  # As `config.train.optimizer`, it solves a linear model and takes no steps.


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
        "nesterov": functools.partial(nesterov, steps=steps),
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
    return _in_optax(name) != name or name in ("muon", "nesterov", EXACT)


def adam(learning_rate: Any) -> optax.GradientTransformation:
    return optax.adam(learning_rate, eps=1e-7)  # Keras's epsilon, as in the thesis.


def nesterov(learning_rate: Any, steps: int) -> optax.GradientTransformation:
    """Returns Schlüter and Grill's optimiser, whose rate falls by 15% twenty times in all."""
    falling = optax.exponential_decay(1.0, max(steps // 20, 1), 0.85, staircase=True)
    momentum = optax.sgd(learning_rate, momentum=0.95, nesterov=True)
    return optax.chain(momentum, optax.scale_by_schedule(falling))


def _in_optax(name: str) -> str:
    """Makes optax:sgd of sgd, and leaves any other name as it is."""
    found = getattr(optax, name, None)
    is_optimizer = (
        inspect.isfunction(found) and "learning_rate" in inspect.signature(found).parameters
    )
    return f"optax:{name}" if is_optimizer else name
