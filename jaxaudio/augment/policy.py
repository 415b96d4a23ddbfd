"""Turns `config.augment` into functions of a key and a clip (docs/augmentation.md)."""

import functools
import itertools
import pkgutil
import re
from collections.abc import Callable, Sequence

import jax
import jax.numpy as jnp
from jaxtyping import Array, PRNGKeyArray
from ml_collections import FrozenConfigDict

from jaxaudio.augment.waveform import Wave
from jaxaudio.errors import UserError

Transform = Callable[[PRNGKeyArray, Array], Array]


def known(config: FrozenConfigDict) -> list[str]:
    """The augmentations that the config defines, whether it uses them or not."""
    return [key for key, value in config.augment.items() if isinstance(value, FrozenConfigDict)]


def copies(config: FrozenConfigDict, samples: int) -> list[Transform]:
    """One transform for each copy that `augment.expand` adds to the training clips.

    Each name adds a copy for each of its amounts. Names joined by + add one for each combination.
    """

    def fixed(name: str) -> list[Transform]:
        return [_step(config, name, [amount], samples) for amount in _amounts(config, name)]

    chains = [_names(chain) for chain in config.augment.expand.split(",")]
    return [
        functools.partial(_chain, steps, 1.0)
        for names in filter(None, chains)
        for steps in itertools.product(*map(fixed, names))
    ]


def online(config: FrozenConfigDict, samples: int) -> Transform | None:
    """The steps of `augment.online` in turn, each with a fresh amount; None if there are none."""
    names = _names(config.augment.online)
    steps = [_step(config, name, _amounts(config, name), samples) for name in names]
    return functools.partial(_chain, steps, config.augment.probability) if steps else None


def _chain(steps: Sequence[Transform], probability: float, key: PRNGKeyArray, wave: Wave) -> Wave:
    for i, step in enumerate(steps):
        coin_key, step_key = jax.random.split(jax.random.fold_in(key, i))
        wave = jnp.where(jax.random.bernoulli(coin_key, probability), step(step_key, wave), wave)
    return wave


def _names(text: str) -> list[str]:
    return re.findall(r"[^\s,+]+", text)


def _amounts(config: FrozenConfigDict, name: str) -> tuple[float, ...]:
    if name not in known(config):
        raise UserError(
            f"There is no augmentation {name!r}. Use {', '.join(known(config))}, or define "
            f"config.augment.{name} in a config file."
        )
    amounts = config.augment[name].get("amounts")
    if not (isinstance(amounts, tuple) and {type(a) for a in amounts} <= {int, float} and amounts):
        raise UserError(f"config.augment.{name}.amounts is {amounts}. Give one or more numbers.")
    return tuple(map(float, amounts))


def _step(config: FrozenConfigDict, name: str, amounts: Sequence[float], samples: int) -> Transform:
    """Binds a section's function to its options, and tries it, so that it cannot fail later."""
    options = {k: v for k, v in config.augment[name].items() if k not in ("function", "amounts")}
    options |= {"low": min(amounts), "high": max(amounts), "sample_rate": config.data.sample_rate}
    wave = jax.ShapeDtypeStruct((samples,), jnp.float32)
    try:
        step = functools.partial(pkgutil.resolve_name(config.augment[name].function), **options)
        if (shape := jax.eval_shape(step, jax.random.PRNGKey(0), wave).shape) != wave.shape:
            raise ValueError(f"it turns a clip of shape {wave.shape} into one of {shape}")
    except (ImportError, AttributeError, ValueError, TypeError) as error:
        raise UserError(
            f"Cannot use config.augment.{name}: {error}. Check its function and its amounts."
        ) from error
    return step
