"""Applies augmentations of one clip to a batch, each by chance and with keys of its own."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from jaxaudio.augment.waveform import Amount
from jaxaudio.errors import UserError

Targets = Float[Array, "batch classes"]


@dataclasses.dataclass(frozen=True)
class Step:
    """One augmentation of a batch.

    Attributes:
        function: Of a key and a clip; or if it `mixes`, of a key and two.
        probability: That it changes a clip. None means always, and lets it change their shape.
        classes: The places of the only classes that it changes, if any.
    """

    name: str
    function: Callable[..., Any]
    probability: Amount | None = None
    classes: tuple[int, ...] = ()
    mixes: bool = False
    on_features: bool = False

    def __call__(self, keys: Array, x: Array, targets: Targets) -> tuple[Array, Targets]:
        always = self.probability is None and not self.classes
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
        probability = 1.0 if self.probability is None else self.probability
        chosen = jax.vmap(lambda key: jax.random.bernoulli(key, probability))(coin_keys)
        if self.classes:
            chosen &= (targets[:, np.array(self.classes)] > 0.5).any(axis=1)
        pick = jax.vmap(jnp.where)
        return pick(chosen, changed, x), pick(chosen, mixed, targets)


def chain(steps: Sequence[Step], keys: Array, x: Array, targets: Targets) -> tuple[Array, Targets]:
    """Returns a batch and its targets after the steps in turn, each with keys of its own."""
    # All at once, since on a CPU each call for random bits is a loop. Features get other keys.
    numbers = np.array([2 * i + step.on_features for i, step in enumerate(steps)], np.uint32)
    each = jax.vmap(jax.vmap(jax.random.fold_in, (0, None)), (None, 0))(keys, numbers)
    for own, step in zip(each, steps, strict=True):
        try:
            x, targets = step(own, x, targets)
        except (ValueError, TypeError, IndexError) as error:
            raise unusable(step.name, error) from error
    return x, targets


def alone(steps: Sequence[Step], key: PRNGKeyArray, x: Array, target: Array | None = None) -> Array:
    """Returns what `chain` makes of one clip."""
    targets = jnp.ones((1, 1)) if target is None else target[None]
    return chain(steps, key[None], x[None], targets)[0][0]


def unusable(name: str, error: Exception) -> UserError:
    return UserError(
        f"Cannot use config.augment.{name}: {error}. Check its function and its amounts, and that "
        "it suits the front end."
    )
