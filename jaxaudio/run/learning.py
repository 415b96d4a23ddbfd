"""How a network learns from clips, with their labels or without: its stages, for the trainer."""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Float, PRNGKeyArray

from jaxaudio import tasks
from jaxaudio.augment import steps
from jaxaudio.models.learned import Learned
from jaxaudio.train import loop, sampling
from jaxaudio.train.trainer import (
    PADDING,
    Evaluator,
    Hyperparameters,
    Indices,
    Outcome,
    Replica,
    Sampler,
    Trainer,
)

_EXAMPLES = 128  # A network is built on so many training clips, from which it may take statistics.


class Clips(NamedTuple):
    """The whole data set, as arrays or anything else that clip numbers can index.

    Attributes:
        labels: Each clip's row in the lesson's `targets`.
        waves: Only if augmentation starts from them.
        shares: How much of a whole clip each one is, if some are pieces.
    """

    features: Any
    labels: Any
    waves: Any = None
    shares: Any = None


class Batch(NamedTuple):
    keys: Array
    inputs: Array
    targets: Array


@dataclasses.dataclass(frozen=True, eq=False)
class Lesson:
    """What all the replicas of a program have in common.

    Its hyperparameters are `train.learning_rate`, and maybe `train.balance`,
    `train.label_smoothing` and those of the augmentations.

    Attributes:
        optimizer: Makes one from a learning rate.
        targets: What the network should answer to each label.
        loss: From logits and targets to each clip's loss, in place of the task's own.
        augmentations: Makes the online steps from the hyperparameters.
        frontend: Makes features of augmented waves, if a step changes those.
        dtype: What the network computes in. Weights, their updates and the loss stay float32.
        decay: Whether the learning rate rises from 0 and falls to 0.
        unlabelled_epochs: Before the others, so many lower the model's `unlabelled_loss`.
        indivisible: The fewest clips that must pass through the network together.
    """

    model: nn.Module
    optimizer: Callable[[Any], optax.GradientTransformation]
    epochs: int
    batch_size: int
    micro_batch: int
    targets: Float[np.ndarray, "labels classes"] | None = None
    task: tasks.Task = dataclasses.field(default_factory=tasks.OneLabel)
    loss: Callable[[Array, Array], Array] | None = None
    augmentations: Callable[[Hyperparameters], Sequence[steps.Step]] = lambda _: ()
    frontend: nn.Module | None = None
    dtype: str = "float32"
    decay: bool = False
    unlabelled_epochs: int = 0
    indivisible: int = 1

    @property
    def all_epochs(self) -> int:
        return self.unlabelled_epochs + self.epochs

    def stages(self, hyperparameters: Hyperparameters) -> list[Trainer]:
        makers = [(self.unlabelled_epochs, _without_labels), (self.epochs, _with_labels)]
        return [make(self, hyperparameters) for epochs, make in makers if epochs]

    def augmented(
        self, online: Sequence[steps.Step], keys: Array, x: Array, targets: Array
    ) -> Batch:
        """Returns a batch after the steps, but for those that must wait for a learned front end."""
        if of_waves := [step for step in online if not step.on_features]:
            assert self.frontend is not None
            x, targets = steps.chain(of_waves, keys, x, targets)
            x = jax.vmap(functools.partial(self.frontend.apply, {}))(x)  # type: ignore[assignment]
        of_features = [step for step in online if step.on_features]
        if not isinstance(self.model, Learned):
            x, targets = steps.chain(of_features, keys, x, targets)
        return Batch(keys, x, targets)

    def apply(
        self, params: Any, model_state: Any, x: Array, method: str, key: PRNGKeyArray | None
    ) -> tuple[Array, Any]:
        """Returns a method's output and the next model state. It trains only if given a key."""
        params, x = optax.tree.cast((params, x), self.dtype)
        output, changed = self.model.apply(
            {"params": params, **model_state},
            x,
            rngs=None if key is None else {"dropout": key},
            method=method,
            mutable=[] if key is None else [*model_state],
        )
        return jnp.asarray(output, jnp.float32), model_state | dict(changed)


def _with_labels(lesson: Lesson, hyperparameters: Hyperparameters) -> Trainer:
    task, online = lesson.task, lesson.augmentations(hyperparameters)
    inside = [step for step in online if step.on_features and isinstance(lesson.model, Learned)]
    of_waves = any(not step.on_features for step in online)

    def targets_of(indices: Indices, clips: Clips) -> Array:
        return jnp.asarray(lesson.targets)[clips.labels[indices]]

    def batch(keys: Array, indices: Indices, clips: Clips) -> Batch:
        smoothing = hyperparameters.get("train.label_smoothing", 0.0)
        targets = task.smoothed(targets_of(indices, clips), smoothing)
        x = (clips.waves if of_waves else clips.features)[indices]
        return lesson.augmented(online, keys, x, targets)

    def loss_fn(params: Any, model_state: Any, key: PRNGKeyArray, batch: Batch) -> Outcome:
        keys, x, targets = batch
        if inside:
            x, model_state = lesson.apply(params, model_state, x, "features", key)
            x, targets = steps.chain(inside, keys, x, targets)
        method = "classify" if inside else "__call__"
        logits, model_state = lesson.apply(params, model_state, x, method, key)
        losses = (lesson.loss or task.loss)(logits, targets).reshape(len(logits), -1).sum(axis=1)
        return Outcome(losses, 1.0 * task.hits(logits, targets), model_state)

    def outputs(params: Any, model_state: Any, indices: Indices, clips: Clips) -> Array:
        return lesson.apply(params, model_state, clips.features[indices], "__call__", None)[0]

    def score(logits: Array, indices: Indices, clips: Clips) -> tuple[Array, Array]:
        # The task's own loss without smoothing, so that all recipes' can be compared.
        targets = targets_of(indices, clips)
        return task.loss(logits, targets), 1.0 * task.hits(logits, targets)

    order = functools.partial(_order, lesson, hyperparameters.get("train.balance"))
    # Features are augmented fastest all at once. Waves can be too large for that.
    at_once = bool(online) and not of_waves
    return Trainer(
        functools.partial(_init, lesson.model, "__call__"),
        loss_fn,
        lesson.optimizer(hyperparameters["train.learning_rate"]),
        Sampler(order, batch, lesson.batch_size, lesson.micro_batch, at_once),
        lesson.epochs,
        _pace(lesson),
        Evaluator(outputs, score),
    )


def _without_labels(lesson: Lesson, hyperparameters: Hyperparameters) -> Trainer:
    def order(key: PRNGKeyArray, replica: Replica, _: Clips) -> Indices:
        assert replica.unlabelled is not None
        return sampling.shuffled(key, replica.unlabelled)

    def batch(_: Array, indices: Indices, clips: Clips) -> Array:
        return clips.features[indices]

    def loss_fn(params: Any, model_state: Any, key: PRNGKeyArray, x: Array) -> Outcome:
        losses, model_state = lesson.apply(params, model_state, x, "unlabelled_loss", key)
        return Outcome(losses, jnp.full_like(losses, jnp.nan), model_state)

    return Trainer(
        functools.partial(_init, lesson.model, "unlabelled_loss"),
        loss_fn,
        lesson.optimizer(hyperparameters["train.learning_rate"]),
        Sampler(order, batch, lesson.batch_size, lesson.micro_batch),
        lesson.unlabelled_epochs,
        _pace(lesson),
    )


def _init(model: nn.Module, method: str, replica: Replica, clips: Clips) -> tuple[Any, Any]:
    """Returns the params and the other variables, of a network built on evenly spread clips."""
    last = (replica.train != PADDING).sum() - 1
    examples = clips.features[replica.train[jnp.linspace(0, last, _EXAMPLES).round().astype(int)]]
    keys = {"params": replica.key} | ({} if method == "__call__" else {"dropout": replica.key})
    variables = dict(model.init(keys, examples, method=method))
    return variables.pop("params"), variables


def _order(
    lesson: Lesson, balance: Any, key: PRNGKeyArray, replica: Replica, clips: Clips
) -> Indices:
    if balance is None:
        return sampling.shuffled(key, replica.train)
    assert lesson.targets is not None
    return sampling.balanced(
        key,
        replica.train,
        clips.labels[replica.train],
        clips.shares[replica.train],
        num_labels=len(lesson.targets),
        balance=balance,
        batch_size=lesson.batch_size,
    )


def _pace(lesson: Lesson) -> Callable[[Array], Any]:
    return loop.rise_and_fall if lesson.decay else lambda _: 1.0
