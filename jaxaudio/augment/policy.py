"""Turns `config.augment` into pure functions of keys, clips and labels (docs/augmentation.md)."""

import dataclasses
import functools
import itertools
import pkgutil
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray
from ml_collections import ConfigDict, FrozenConfigDict

from jaxaudio.augment import catalogue
from jaxaudio.errors import UserError

Targets = Float[Array, "batch classes"]
# From a key for each clip, the clips and their targets, to new clips and targets.
Augment = Callable[[Array, Array, Targets], tuple[Array, Targets]]


@dataclasses.dataclass(frozen=True)
class Step:
    """One augmentation of a batch.

    Attributes:
        function: Of a key and a clip; or if it `mixes`, of a key and two.
        classes: The places of the only classes that it changes, if any.
    """

    name: str
    function: Callable[..., Any]
    probability: float = 1.0
    classes: tuple[int, ...] = ()
    mixes: bool = False
    on_features: bool = False

    def __call__(self, keys: Array, x: Array, targets: Targets) -> tuple[Array, Targets]:
        always = self.probability == 1 and not self.classes
        coin_keys, keys = (keys, keys) if always else jax.vmap(jax.random.split, out_axes=1)(keys)
        if self.mixes:
            # Neighbours pair up, so that a batch can pass through a network in even parts.
            partners = np.minimum(np.arange(len(x)) ^ 1, len(x) - 1)
            changed, shares = jax.vmap(self.function)(keys, x, x[partners])
            mixed = shares[:, None] * targets + (1 - shares[:, None]) * targets[partners]
        else:
            changed, mixed = jax.vmap(self.function)(keys, x), targets
        if always:
            return changed, mixed
        if changed.shape != x.shape:
            raise ValueError("it changes a clip's shape, so it must apply to every clip")
        chosen = jax.vmap(lambda key: jax.random.bernoulli(key, self.probability))(coin_keys)
        if self.classes:
            chosen &= (targets[:, np.array(self.classes)] > 0.5).any(axis=1)
        pick = jax.vmap(jnp.where)
        return pick(chosen, changed, x), pick(chosen, mixed, targets)


def chain(steps: Sequence[Step], keys: Array, x: Array, targets: Targets) -> tuple[Array, Targets]:
    """The steps in turn, each with keys of its own."""
    # All at once, since on a CPU each call for random bits is a loop. Features get other keys.
    numbers = np.array([2 * i + step.on_features for i, step in enumerate(steps)], np.uint32)
    each = jax.vmap(jax.vmap(jax.random.fold_in, (0, None)), (None, 0))(keys, numbers)
    for own, step in zip(each, steps, strict=True):
        try:
            x, targets = step(own, x, targets)
        except (ValueError, TypeError, IndexError) as error:
            raise _unusable(step.name, error) from error
    return x, targets


def alone(steps: Sequence[Step], key: PRNGKeyArray, x: Array, target: Array | None = None) -> Array:
    """`chain` for one clip."""
    targets = jnp.ones((1, 1)) if target is None else target[None]
    return chain(steps, key[None], x[None], targets)[0][0]


def names(text: str) -> list[str]:
    return re.findall(r"[^\s,+]+", text)


def known(config: ConfigDict) -> list[str]:
    """The augmentations that the config defines, whether it uses them or not."""
    return [key for key, value in config.augment.items() if isinstance(value, ConfigDict)]


def keeps_a_wave(config: FrozenConfigDict, name: str) -> bool:
    """Whether it makes of one waveform, and nothing else, another as long."""
    section = config.augment[name]
    return name != "excerpt" and not (
        section.get("on") or section.get("mixes") or "folder" in section
    )


def needs_waves(config: FrozenConfigDict) -> bool:
    """Whether any online augmentation comes before the front end."""
    return any(not config.augment[name].get("on") for name in names(config.augment.online))


def folders(config: FrozenConfigDict) -> dict[str, str]:
    """The folder of sounds that each augmentation in use takes, if it takes one."""
    used = {*names(f"{config.augment.expand},{config.augment.online}")} & {*known(config)}
    return {n: config.augment[n].folder for n in sorted(used) if "folder" in config.augment[n]}


def copies(
    config: FrozenConfigDict,
    samples: int,
    classes: Sequence[str] = (),
    sounds: Mapping[str, np.ndarray] | None = None,
) -> list[tuple[Step, ...]]:
    """The steps of each copy that `augment.expand` adds to the training clips.

    Each name adds a copy for each of its amounts. Names joined by + add one for each combination.
    """

    def fixed(name: str) -> Iterator[Step]:
        for amount in _amounts(config, name):
            step = _step(config, name, [amount], classes, sounds or {})
            step = dataclasses.replace(step, probability=1.0)
            wave = jax.ShapeDtypeStruct((samples,), jnp.float32)
            made = functools.partial(alone, [step], jax.random.PRNGKey(0))
            if step.mixes or step.on_features or jax.eval_shape(made, wave).shape != wave.shape:
                raise UserError(f"{name} cannot make copies. Move it to config.augment.online.")
            yield step

    chains = filter(None, map(names, config.augment.expand.split(",")))
    return [steps for joined in chains for steps in itertools.product(*map(fixed, joined))]


def online(
    config: FrozenConfigDict,
    classes: Sequence[str] = (),
    sounds: Mapping[str, np.ndarray] | None = None,
) -> list[Step]:
    """The steps of `augment.online`, which draw a fresh amount each time.

    Args:
        classes: In the order of the targets.
        sounds: What is in each of `folders`.
    """
    used = names(config.augment.online)
    return [_step(config, name, _amounts(config, name), classes, sounds or {}) for name in used]


def _amounts(config: FrozenConfigDict, name: str) -> tuple[float, ...]:
    if name not in known(config):
        choices = ", ".join(sorted({*known(config), *catalogue.SECTIONS}))
        raise UserError(
            f"There is no augmentation {name!r}. Use {choices}, or define config.augment.{name} "
            "in a config file."
        )
    amounts = config.augment[name].get("amounts")
    if not (isinstance(amounts, tuple) and {type(a) for a in amounts} <= {int, float} and amounts):
        raise UserError(f"config.augment.{name}.amounts is {amounts}. Give one or more numbers.")
    return tuple(map(float, amounts))


def _step(
    config: FrozenConfigDict,
    name: str,
    amounts: Sequence[float],
    classes: Sequence[str],
    sounds: Mapping[str, np.ndarray],
) -> Step:
    """Binds a section's function to its options."""
    section = config.augment[name]
    own = ("function", "amounts", "folder", *catalogue.COMMON)
    options = {key: value for key, value in section.items() if key not in own}
    options |= {"low": min(amounts), "high": max(amounts), "sample_rate": config.data.sample_rate}
    options |= {"sounds": sounds[name]} if name in sounds else {}
    only = [label.strip() for label in section.get("classes", "").split(",") if label.strip()]
    probability, on = section.get("probability", config.augment.probability), section.get("on")
    try:
        if unknown := [label for label in only if label not in classes]:
            raise ValueError(f"there is no class {unknown[0]!r}, only {', '.join(classes)}")
        if not 0 <= probability <= 1 or on not in (None, "features"):
            raise ValueError("its probability must be from 0 to 1, and `on` can only be features")
        function = functools.partial(pkgutil.resolve_name(section.function), **options)
    except (ImportError, AttributeError, ValueError, TypeError) as error:
        raise _unusable(name, error) from error
    places = tuple(map(classes.index, only))
    return Step(name, function, float(probability), places, section.get("mixes", False), bool(on))


def _unusable(name: str, error: Exception) -> UserError:
    return UserError(
        f"Cannot use config.augment.{name}: {error}. Check its function and its amounts, and that "
        "it suits the front end."
    )
