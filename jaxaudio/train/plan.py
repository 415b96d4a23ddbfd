"""From a config and a data set to the arguments of the pure training functions."""

import functools
import math
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import joblib
import numpy as np
import optax
from jaxtyping import Float, Int
from ml_collections import FrozenConfigDict

from jaxaudio import cache, models
from jaxaudio.augment.policy import Transform
from jaxaudio.data.splits import Fold, trained_on
from jaxaudio.errors import UserError
from jaxaudio.models.convnet import InputTooSmall
from jaxaudio.models.frontends import Raw
from jaxaudio.train import devices
from jaxaudio.train.replica import PADDING, SIDES, Replica, Trainer

MAX_PARAMS = 50_000_000


def measure(model: nn.Module, example_shape: tuple[int, ...]) -> tuple[int, int]:
    """How many weights a network has, and how many values one example makes in its modules."""
    batch = jax.ShapeDtypeStruct((1, *example_shape), jnp.float32)
    init = functools.partial(model.init, mutable=True, capture_intermediates=True)
    shapes = jax.eval_shape(init, jax.random.PRNGKey(0), batch)
    made = [batch, shapes.pop("intermediates")]
    weights, values = (sum(leaf.size for leaf in jax.tree.leaves(t)) for t in (shapes, made))
    return weights, values


def long_enough(config: FrozenConfigDict, samples: int) -> int:
    """`samples`, doubled if need be until the network can take a clip of that length."""
    for doublings in range(12):
        try:
            _, shape, model = models.stages(config, samples << doublings, 2)
            measure(model, shape)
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
    dtype: str = "float32",
) -> Trainer:
    num_params, activations = measure(model, example_shape)
    if num_params > MAX_PARAMS:
        raise UserError(
            f"The network would have {num_params:,} weights; the limit is {MAX_PARAMS:,}. Raise "
            "config.model.depth or config.model.pool, or lower config.data.clip_seconds."
        )
    micro_batch = devices.micro_batch(batch_size, activations=activations, num_params=num_params)
    optimizer = optax.adam(learning_rate, eps=1e-7)
    return Trainer(model, optimizer, epochs, batch_size, micro_batch, augment, dtype)


def featurize(frontend: nn.Module, augment: Transform) -> Transform:
    """`augment`, and then a fixed front end."""
    return lambda key, wave: jnp.asarray(frontend.apply({}, augment(key, wave)))


def expand(
    frontend: nn.Module,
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
    grown = [fold._replace(train=np.flatnonzero(np.isin(sources, fold.train))) for fold in folds]
    if copies:
        waves = _with_copies(waves, copied, copies)
    if type(frontend) is Raw:  # A second file would hold the same samples.
        features = waves[..., None]
    else:
        apply = jax.jit(frontend.apply)
        shape = apply.eval_shape({}, waves[0]).shape
        features = _each_clip(
            "The clips' features", len(waves), shape, lambda i: apply({}, waves[i])
        )
    return (features, labels[sources], waves if keep_waves else None), grown


def _with_copies(waves: np.ndarray, copied: np.ndarray, copies: Sequence[Transform]) -> np.ndarray:
    keys = [jax.random.split(jax.random.PRNGKey(n), len(waves)) for n in range(len(copies))]
    keys, jitted = jax.device_get(keys), [jax.jit(copy) for copy in copies]

    def row(i: int) -> Any:
        if i < len(waves):
            return waves[i]
        number, place = divmod(i - len(waves), len(copied))
        return jitted[number](keys[number][copied[place]], waves[copied[place]])

    count = len(waves) + len(copies) * len(copied)
    return _each_clip("The clips and their augmented copies", count, waves.shape[1:], row)


def _each_clip(
    what: str, count: int, shape: tuple[int, ...], row: Callable[[int], Any]
) -> np.ndarray:
    """Computes clip by clip, which stays in cache, on all cores, and into a mapped file."""
    size = 4 * math.prod(shape)

    def fill(put: cache.Put) -> None:
        def write(i: int) -> None:
            put(i * size, np.asarray(row(i), np.float32).tobytes())

        with ThreadPoolExecutor(joblib.cpu_count()) as pool:
            list(pool.map(write, range(count)))

    return cache.mapped(count * size, fill, what=what).view(np.float32).reshape(count, *shape)


def replica(seed: int, fold: int, folds: Sequence[Fold]) -> Replica:
    """A seed on `folds[fold]`, padded to the size of the largest fold."""

    def padded(side: str) -> jax.Array:
        own, longest = getattr(folds[fold], side), max(len(getattr(f, side)) for f in folds)
        return jax.device_put(np.pad(own, (0, longest - len(own)), constant_values=PADDING))

    return Replica(jax.random.fold_in(jax.random.PRNGKey(seed), fold), *map(padded, SIDES))
