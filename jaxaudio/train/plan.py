"""From a config and a data set to the arguments of the pure training functions."""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Float, Int
from ml_collections import FrozenConfigDict

from jaxaudio import models
from jaxaudio.augment.policy import Transform
from jaxaudio.data.splits import Fold, trained_on
from jaxaudio.errors import UserError
from jaxaudio.models.convnet import InputTooSmall
from jaxaudio.train import devices
from jaxaudio.train.replica import PADDING, SIDES, Replica, Trainer

MAX_PARAMS = 50_000_000


def count_params(model: nn.Module, example_shape: tuple[int, ...]) -> int:
    batch = jax.ShapeDtypeStruct((1, *example_shape), jnp.float32)
    shapes = jax.eval_shape(model.init, jax.random.PRNGKey(0), batch)
    return sum(leaf.size for leaf in jax.tree.leaves(shapes))


def feature_shape(config: FrozenConfigDict, samples: int) -> tuple[int, ...]:
    """What the front end makes of a clip of `samples` samples."""
    wave = jax.ShapeDtypeStruct((samples,), jnp.float32)
    return jax.eval_shape(models.frontend(config).apply, {}, wave).shape


def long_enough(config: FrozenConfigDict, samples: int) -> int:
    """`samples`, doubled if need be until the network can take a clip of that length."""
    for doublings in range(12):
        try:
            count_params(models.classifier(config, 2), feature_shape(config, samples << doublings))
        except InputTooSmall:
            continue
        return samples << doublings
    return samples  # Length is not what it lacks; building the trainer will say what is.


def trainer(
    model: nn.Module,
    example_shape: tuple[int, ...],
    *,
    epochs: int,
    batch_size: int,
    learning_rate: float,
    augment: Transform | None = None,
) -> Trainer:
    num_params = count_params(model, example_shape)
    if num_params > MAX_PARAMS:
        raise UserError(
            f"The network would have {num_params:,} weights; the limit is {MAX_PARAMS:,}. Raise "
            "config.model.depth or config.model.pool, or lower config.data.clip_seconds."
        )
    size = math.prod(example_shape)
    micro_batch = devices.micro_batch(batch_size, example_size=size, num_params=num_params)
    optimizer = optax.adam(learning_rate, eps=1e-7)
    return Trainer(model, optimizer, epochs, batch_size, micro_batch, augment)


def featurize(config: FrozenConfigDict, augment: Transform) -> Transform:
    """`augment`, and then the front end."""
    frontend = models.frontend(config)
    return lambda key, wave: jnp.asarray(frontend.apply({}, augment(key, wave)))


def expand(
    config: FrozenConfigDict,
    waves: Float[np.ndarray, "clips samples"],
    labels: Int[np.ndarray, " clips"],
    folds: Sequence[Fold],
    copies: Sequence[Transform],
    *,
    keep_waves: bool,
) -> tuple[tuple[np.ndarray | None, ...], list[Fold]]:
    """The fields of `Clips`, made once for all replicas, and the folds that index them.

    Augmented copies follow the originals. A fold trains on the copies of its own training clips.
    """
    copied = trained_on(folds)
    sources = np.concatenate([np.arange(len(waves)), *[copied] * len(copies)])
    features = devices.shareable((len(sources), *feature_shape(config, waves.shape[1])))
    kept = devices.shareable((len(sources), waves.shape[1])) if keep_waves else None
    frontend = jax.jit(models.frontend(config).apply)
    for row, wave in enumerate(itertools.chain(waves, _copies(waves, copied, copies))):
        features[row] = frontend({}, wave)  # Clip by clip, so that it stays in cache.
        if kept is not None:
            kept[row] = wave
    grown = [fold._replace(train=np.flatnonzero(np.isin(sources, fold.train))) for fold in folds]
    return (features, labels[sources], kept), grown


def _copies(waves: np.ndarray, copied: np.ndarray, copies: Sequence[Transform]) -> Iterator[Any]:
    for number, copy in enumerate(copies):
        keys = np.asarray(jax.random.split(jax.random.PRNGKey(number), len(waves)))
        yield from map(jax.jit(copy), keys[copied], (waves[clip] for clip in copied))


def replica(seed: int, fold: int, folds: Sequence[Fold]) -> Replica:
    """A seed on `folds[fold]`, padded to the size of the largest fold."""

    def padded(side: str) -> jax.Array:
        own, longest = getattr(folds[fold], side), max(len(getattr(f, side)) for f in folds)
        return jax.device_put(np.pad(own, (0, longest - len(own)), constant_values=PADDING))

    return Replica(jax.random.fold_in(jax.random.PRNGKey(seed), fold), *map(padded, SIDES))
