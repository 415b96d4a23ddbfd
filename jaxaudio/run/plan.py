"""From a config and a data set to the arguments of the pure training functions."""

import dataclasses
import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import flax.linen as nn
import jax
import numpy as np
from jaxtyping import Float

from jaxaudio import parallel
from jaxaudio.augment import steps
from jaxaudio.data.splits import Fold, trained_on
from jaxaudio.errors import UserError
from jaxaudio.frontends.basic import Raw
from jaxaudio.kernels import calls
from jaxaudio.models.learned import Learned
from jaxaudio.run import networks
from jaxaudio.run.learning import Clips, Lesson
from jaxaudio.storage import cache
from jaxaudio.train import devices
from jaxaudio.train.trainer import PADDING, SIDES, Hyperparameters, Replica

MAX_PARAMS = 50_000_000
_MAX_VALUES = 2**33  # That a network makes of one clip.


def checked_size(model: nn.Module, example_shape: tuple[int, ...]) -> networks.Size:
    """Returns a network's size, or refuses one that is too large to train."""
    size = networks.measure(model, example_shape)
    if size.weights > MAX_PARAMS:
        raise UserError(
            f"The network would have {size.weights:,} weights; the limit is {MAX_PARAMS:,}. Raise "
            "config.model.depth or config.model.pool, or lower config.data.clip_seconds."
        )
    if size.activations > _MAX_VALUES:
        raise UserError(
            f"The network would make {size.activations:,} values for one clip; the limit is "
            f"{_MAX_VALUES:,}. Lower config.data.clip_seconds, or the network's size."
        )
    return size


def with_micro_batch(
    lesson: Lesson,
    size: networks.Size,
    example_shape: tuple[int, ...],
    samples: int,
    numbers: Hyperparameters,
) -> Lesson:
    """Chooses how many clips pass together. It tries the augmentations, so none can fail later."""
    online, model, activations = lesson.augmentations(numbers), lesson.model, size.activations
    if online:
        assert lesson.targets is not None
        of_features = [step for step in online if step.on_features]
        given = example_shape if of_features == online else (samples,)
        keys, targets = jax.random.split(jax.random.PRNGKey(0)), lesson.targets[:2]
        x = jax.ShapeDtypeStruct((2, *given), "float32")
        x = jax.eval_shape(functools.partial(lesson.augmented, online), keys, x, targets).inputs
        activations = _activations_on_crops(model, example_shape, x.shape[1:])
        if of_features and isinstance(model, Learned):
            init = functools.partial(model.init_with_output, method="features")
            whole = jax.eval_shape(init, keys[0], x)[0]
            crops = jax.eval_shape(
                functools.partial(steps.chain, of_features), keys, whole, targets
            )
            _activations_on_crops(model.classifier, whole.shape[1:], crops[0].shape[1:])
    if size.has_state:  # Its statistics must be those of the whole batch.
        return dataclasses.replace(lesson, indivisible=lesson.batch_size)
    paired = any(step.mixes for step in online)
    micro_batch = devices.micro_batch(
        lesson.batch_size,
        activations=activations,
        num_params=size.weights,
        even=paired,
        pack=calls.PACK,
    )
    return dataclasses.replace(lesson, micro_batch=micro_batch, indivisible=2 if paired else 1)


def rehearse(lesson: Lesson, numbers: Hyperparameters) -> None:
    """Refuses a loss or an optimiser that does not fit, before a folder is claimed for it."""
    assert lesson.targets is not None
    try:
        jax.eval_shape(lambda rate: lesson.optimizer(rate).init({}), numbers["train.learning_rate"])
    except (TypeError, AttributeError) as error:
        raise UserError(
            f"Cannot use config.train.optimizer: {error}. Give an optax optimiser, or a function "
            "from a learning rate to one."
        ) from error
    three = jax.ShapeDtypeStruct((3, lesson.targets.shape[1]), "float32")
    try:
        if lesson.loss and jax.eval_shape(lesson.loss, three, three).shape[:1] != (3,):
            raise ValueError("it returns one number for the whole batch")
    except (TypeError, ValueError, AttributeError) as error:
        raise UserError(
            f"Cannot use config.train.loss: {error}. Give a function from logits and targets, both "
            "[clips, classes], to each clip's loss."
        ) from error


def _activations_on_crops(model: nn.Module, whole: tuple[int, ...], crop: tuple[int, ...]) -> int:
    size = networks.measure(model, crop)
    if crop != whole and size.weights != networks.measure(model, whole).weights:
        raise UserError(
            "An augmentation shortens the clips, but the network takes only one length. Set "
            "config.model.head=mean_max, or leave it out of config.augment.online."
        )
    return size.activations


def expand(
    frontend: nn.Module,
    clips: Clips,
    folds: Sequence[Fold],
    copies: Sequence[Sequence[steps.Step]],
    *,
    targets: Float[np.ndarray, "labels classes"],
    keep_waves: bool,
) -> tuple[Clips, list[Fold]]:
    """Returns `clips` with features, made once for all replicas, and the folds that index them.

    Augmented copies follow the originals. A fold trains on the copies of its own training clips.
    """
    waves, copied = clips.waves, trained_on(folds)
    sources = np.concatenate([np.arange(len(waves)), *[copied] * len(copies)])
    grown = [fold._replace(train=np.flatnonzero(np.isin(sources, fold.train))) for fold in folds]
    if copies:
        waves = _with_copies(waves, targets[clips.labels], copied, copies)
    labels, shares = jax.tree.map(lambda each: each[sources], (clips.labels, clips.shares))
    return Clips(features(frontend, waves), labels, waves if keep_waves else None, shares), grown


def features(frontend: nn.Module, waves: np.ndarray) -> np.ndarray:
    """Returns what a front end without weights makes of each wave."""
    if type(frontend) is Raw:  # A second file would hold the same samples.
        return waves[..., None]
    apply = networks.featurizer(frontend)
    shape = apply(waves[:1]).shape[1:]
    return _each_clip("The clips' features", len(waves), shape, lambda i: apply(waves[i : i + 1]))


def _with_copies(
    waves: np.ndarray,
    targets: np.ndarray,
    copied: np.ndarray,
    copies: Sequence[Sequence[steps.Step]],
) -> np.ndarray:
    keys = [jax.random.split(jax.random.PRNGKey(n), len(waves)) for n in range(len(copies))]
    keys = jax.device_get(keys)
    jitted = [jax.jit(functools.partial(steps.alone, chain)) for chain in copies]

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
    seed: int,
    fold: int,
    numbers: Hyperparameters,
    folds: Sequence[Fold],
    unlabelled: Sequence[np.ndarray] = (),
) -> Replica:
    """Returns a seed on `folds[fold]`, padded to the size of the largest fold."""

    def padded(lists: Sequence[np.ndarray]) -> jax.Array:
        missing = max(map(len, lists)) - len(lists[fold])
        return jax.device_put(np.pad(lists[fold], (0, missing), constant_values=PADDING))

    sides = [[getattr(f, side) for f in folds] for side in SIDES] + [unlabelled] * bool(unlabelled)
    return Replica(jax.random.fold_in(jax.random.PRNGKey(seed), fold), numbers, *map(padded, sides))
