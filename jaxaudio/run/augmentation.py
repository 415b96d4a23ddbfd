"""Turns `config.augment` into pure functions of keys, clips and labels.

See docs/reference/augmentation.md.
"""

import functools
import itertools
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from ml_collections import ConfigDict, FrozenConfigDict

from jaxaudio.augment import catalogue, steps
from jaxaudio.augment.steps import Step
from jaxaudio.errors import UserError
from jaxaudio.run.names import resolve, resolve_options
from jaxaudio.train.trainer import Hyperparameters


def names(text: str) -> list[str]:
    return re.findall(r"[^\s,+]+", text)


def known(config: ConfigDict) -> list[str]:
    """Returns the augmentations that the config defines, whether it uses them or not."""
    return [key for key, value in config.augment.items() if isinstance(value, ConfigDict)]


def keeps_a_wave(config: FrozenConfigDict, name: str) -> bool:
    """Says whether it makes of one waveform, and nothing else, another as long."""
    section = config.augment[name]
    return name != "excerpt" and not (
        section.get("on") or section.get("mixes") or "folder" in section
    )


def needs_waves(config: FrozenConfigDict) -> bool:
    """Says whether any online augmentation comes before the front end."""
    return any(not config.augment[name].get("on") for name in names(config.augment.online))


def folders(config: FrozenConfigDict) -> dict[str, str]:
    """Returns the folder of sounds that each augmentation in use takes, if it takes one."""
    used = {*names(f"{config.augment.expand},{config.augment.online}")} & {*known(config)}
    return {n: config.augment[n].folder for n in sorted(used) if "folder" in config.augment[n]}


def copies(
    config: FrozenConfigDict,
    samples: int,
    classes: Sequence[str] = (),
    sounds: Mapping[str, np.ndarray] | None = None,
) -> list[tuple[Step, ...]]:
    """Yields the steps of each copy that `augment.expand` adds to the training clips.

    Each name adds a copy for each of its amounts. Names joined by + add one for each combination.
    """

    def fixed(name: str) -> Iterator[Step]:
        for amount in _amounts(config, name):
            step = _step(config, name, (amount, amount), None, classes, sounds or {})
            wave = jax.ShapeDtypeStruct((samples,), jnp.float32)
            made = functools.partial(steps.alone, [step], jax.random.PRNGKey(0))
            if step.mixes or step.on_features or jax.eval_shape(made, wave).shape != wave.shape:
                raise UserError(f"{name} cannot make copies. Move it to config.augment.online.")
            yield step

    chains = filter(None, map(names, config.augment.expand.split(",")))
    return [chain for joined in chains for chain in itertools.product(*map(fixed, joined))]


def online(
    config: FrozenConfigDict,
    classes: Sequence[str] = (),
    sounds: Mapping[str, np.ndarray] | None = None,
    hyperparameters: Hyperparameters | None = None,
) -> list[Step]:
    """Returns the steps of `augment.online`, which draw a fresh amount each time.

    Args:
        classes: In the order of the targets.
        sounds: What is in each of `folders`.
        hyperparameters: A replica's own numbers, in place of the config's.
    """
    own, made = hyperparameters or {}, []
    for name in names(config.augment.online):
        amounts = _amounts(config, name)
        ends = own.get(f"augment.{name}.amounts", (min(amounts), max(amounts)))
        chance = own.get(f"augment.{name}.probability", probability(config, name))
        made.append(_step(config, name, ends, chance, classes, sounds or {}))
    return made


def probability(config: FrozenConfigDict, name: str) -> float | None:
    """Returns the chance that an online augmentation changes a clip, or None if it always does."""
    chance = config.augment[name].get("probability", config.augment.probability)
    return None if chance == 1 else float(chance)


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
    ends: Any,
    chance: Any,
    classes: Sequence[str],
    sounds: Mapping[str, np.ndarray],
) -> Step:
    """Binds a section's function to its options, and to the `ends` of its range of amounts."""
    section = config.augment[name]
    own = ("function", "amounts", "folder", *catalogue.COMMON)
    options = resolve_options({k: v for k, v in section.items() if k not in own}, f"augment.{name}")
    options |= {"low": ends[0], "high": ends[1], "sample_rate": config.data.sample_rate}
    options |= {"sounds": sounds[name]} if name in sounds else {}
    only = [label.strip() for label in section.get("classes", "").split(",") if label.strip()]
    try:
        if unknown := [label for label in only if label not in classes]:
            raise ValueError(f"there is no class {unknown[0]!r}, only {', '.join(classes)}")
        if section.get("on") not in (None, "features"):
            raise ValueError("`on` can only be features")
        function = resolve(section.function, f"augment.{name}.function")
        function = functools.partial(function, **options)
    except (AttributeError, ValueError, TypeError) as error:
        raise steps.unusable(name, error) from error
    places = tuple(map(classes.index, only))
    return Step(
        name, function, chance, places, section.get("mixes", False), bool(section.get("on"))
    )
