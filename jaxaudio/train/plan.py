"""From a config and a data set to the arguments of the pure training functions."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float
from ml_collections import FrozenConfigDict

from jaxaudio import models, parallel
from jaxaudio.augment import policy
from jaxaudio.data.splits import Fold, trained_on
from jaxaudio.errors import UserError
from jaxaudio.models.convnet import InputTooSmall
from jaxaudio.models.frontends import Raw
from jaxaudio.storage import cache
from jaxaudio.train import devices, optimizers
from jaxaudio.train.replica import SIDES, Replica
from jaxaudio.train.trainer import PADDING, Clips, Trainer

MAX_PARAMS = 50_000_000
_MAX_VALUES = 2**33  # That a network makes of one clip.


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
    targets: Float[np.ndarray, "labels classes"],
    optimizer: str = "adam",
    steps: Sequence[policy.Step] = (),
    frontend: tuple[nn.Module, int] | None = None,
    pretraining: int = 0,
    **options: Any,
) -> Trainer:
    """Also tries the model and the augmentations, so that they cannot fail later.

    Args:
        steps: The online augmentations.
        frontend: What makes the examples, and from how many samples, if a step changes those.
        options: Other fields of `Trainer`.
    """
    num_params, activations = measure(model, example_shape)
    if num_params > MAX_PARAMS:
        raise UserError(
            f"The network would have {num_params:,} weights; the limit is {MAX_PARAMS:,}. Raise "
            "config.model.depth or config.model.pool, or lower config.data.clip_seconds."
        )
    if activations > _MAX_VALUES:
        raise UserError(
            f"The network would make {activations:,} values for one clip; the limit is "
            f"{_MAX_VALUES:,}. Lower config.data.clip_seconds, or the network's size."
        )
    learns = isinstance(model, models.Learned)
    if pretraining and not hasattr(model.frontend if learns else model, "unlabelled_loss"):
        raise UserError(
            "config.train.pretrain_epochs needs an autoencoder. Try --config=autoencoder."
        )

    early, late = ([step for step in steps if step.on_features == on] for on in (False, True))

    def augment(keys: Array, x: Array, targets: Array) -> tuple[Array, Array]:
        if early and frontend:
            x, targets = policy.chain(early, keys, x, targets)
            x = jax.vmap(functools.partial(frontend[0].apply, {}))(x)  # type: ignore[assignment]
        return policy.chain(() if learns else late, keys, x, targets)

    inside = functools.partial(policy.chain, late) if late and learns else None
    if steps:
        given = (frontend[1],) if early and frontend else example_shape
        keys, x = (
            jax.random.split(jax.random.PRNGKey(0)),
            jax.ShapeDtypeStruct((2, *given), "float32"),
        )
        x = jax.eval_shape(augment, keys, x, targets[:2])[0]
        activations = _activations_on_crops(model, example_shape, x.shape[1:])
        if inside:
            init = functools.partial(model.init_with_output, method="features")
            whole = jax.eval_shape(init, keys[0], x)[0]
            crops = jax.eval_shape(inside, keys, whole, targets[:2])[0]
            _activations_on_crops(model.classifier, whole.shape[1:], crops.shape[1:])
    paired = any(step.mixes for step in steps)
    return Trainer(
        model,
        optimizers.make(optimizer, learning_rate),
        epochs=pretraining + epochs,
        batch_size=batch_size,
        micro_batch=devices.micro_batch(
            batch_size, activations=activations, num_params=num_params, even=paired
        ),
        targets=targets,
        augment=augment if steps else None,
        augment_inside=inside,
        pretraining=pretraining,
        paired=paired,
        **options,
    )


def _activations_on_crops(model: nn.Module, whole: tuple[int, ...], crop: tuple[int, ...]) -> int:
    weights, activations = measure(model, crop)
    if crop != whole and weights != measure(model, whole)[0]:
        raise UserError(
            "An augmentation shortens the clips, but the network takes only one length. Set "
            "config.model.head=mean_max, or leave it out of config.augment.online."
        )
    return activations


def expand(
    frontend: nn.Module,
    clips: Clips,
    folds: Sequence[Fold],
    copies: Sequence[Sequence[policy.Step]],
    *,
    targets: Float[np.ndarray, "labels classes"],
    keep_waves: bool,
) -> tuple[Clips, list[Fold]]:
    """`clips` with their features, made once for all replicas, and the folds that index them.

    Augmented copies follow the originals. A fold trains on the copies of its own training clips.
    """
    waves, copied = clips.waves, trained_on(folds)
    sources = np.concatenate([np.arange(len(waves)), *[copied] * len(copies)])
    grown = [fold._replace(train=np.flatnonzero(np.isin(sources, fold.train))) for fold in folds]
    if copies:
        waves = _with_copies(waves, targets[clips.labels], copied, copies)
    if type(frontend) is Raw:  # A second file would hold the same samples.
        features = waves[..., None]
    else:
        apply = models.featurizer(frontend)
        shape = apply(waves[:1]).shape[1:]
        features = _each_clip(
            "The clips' features", len(waves), shape, lambda i: apply(waves[i : i + 1])
        )
    labels, shares = jax.tree.map(lambda each: each[sources], (clips.labels, clips.shares))
    return Clips(features, labels, waves if keep_waves else None, shares), grown


def _with_copies(
    waves: np.ndarray,
    targets: np.ndarray,
    copied: np.ndarray,
    copies: Sequence[Sequence[policy.Step]],
) -> np.ndarray:
    keys = [jax.random.split(jax.random.PRNGKey(n), len(waves)) for n in range(len(copies))]
    keys = jax.device_get(keys)
    jitted = [jax.jit(functools.partial(policy.alone, steps)) for steps in copies]

    def row(i: int) -> Any:
        if i < len(waves):
            return waves[i]
        number, place = divmod(i - len(waves), len(copied))
        clip = copied[place]
        return jitted[number](keys[number][clip], waves[clip], targets[clip])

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

        list(parallel.each(write, range(count)))

    return cache.mapped(count * size, fill, what=what).view(np.float32).reshape(count, *shape)


def replica(
    seed: int, fold: int, folds: Sequence[Fold], unlabelled: Sequence[np.ndarray] = ()
) -> Replica:
    """A seed on `folds[fold]`, padded to the size of the largest fold."""

    def padded(lists: Sequence[np.ndarray]) -> jax.Array:
        missing = max(map(len, lists)) - len(lists[fold])
        return jax.device_put(np.pad(lists[fold], (0, missing), constant_values=PADDING))

    sides = [[getattr(f, side) for f in folds] for side in SIDES] + [unlabelled] * bool(unlabelled)
    return Replica(jax.random.fold_in(jax.random.PRNGKey(seed), fold), *map(padded, sides))
