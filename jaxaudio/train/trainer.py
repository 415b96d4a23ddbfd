"""What training is given, and what it remembers."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import optax
from jaxtyping import Array, Float, Int, PRNGKeyArray

PADDING = -1  # Ends a list of indices, so that folds of any size have one shape.
SIDES = ("train", "validation", "test")

Indices = Int[Array, " _"]
Data = Any  # Arrays that all replicas share. Only a trainer's own functions look into them.
Batch = Any  # Arrays whose first axis runs over examples.
Hyperparameters = Mapping[str, Any]  # Numbers by name.


class Replica(NamedTuple):
    """One network to train: a seed's key, its hyperparameters, and a fold's indices into the data.

    Attributes:
        unlabelled: The examples that it may learn from without their labels.
    """

    key: PRNGKeyArray
    hyperparameters: Hyperparameters
    train: Indices
    validation: Indices
    test: Indices
    unlabelled: Indices | None = None


class Outcome(NamedTuple):
    """What a loss function returns.

    Attributes:
        losses: One for each example. The trainer leaves out any padding, and takes the mean.
        hits: Whether each answer is right, or NaN if there is no such thing.
        model_state: As it is after this batch, such as running statistics.
    """

    losses: Float[Array, " examples"]
    hits: Float[Array, " examples"]
    model_state: Any


@dataclasses.dataclass(frozen=True, eq=False)
class Sampler:
    """Where batches come from.

    Attributes:
        order: Returns an epoch's indices, ending in any `PADDING`.
        batch: Returns the examples at some indices, given a key for each.
        micro_batch: How many examples pass through the network together. A batch's gradient is the
            sum over its micro-batches, so without model state this changes only speed and memory.
        at_once: Whether to make a whole batch in one go, which is faster but takes more memory.
    """

    order: Callable[[PRNGKeyArray, Replica, Data], Indices]
    batch: Callable[[Array, Indices, Data], Batch]
    batch_size: int
    micro_batch: int
    at_once: bool = False


@dataclasses.dataclass(frozen=True, eq=False)
class Evaluator:
    """What to measure on held-out examples.

    Attributes:
        outputs: From params, model state, indices and the data to a row for each example.
        score: From such rows, their indices and the data to each example's loss and hit.
    """

    outputs: Callable[[Any, Any, Indices, Data], Array]
    score: Callable[[Array, Indices, Data], tuple[Array, Array]]


@dataclasses.dataclass(frozen=True, eq=False)
class Trainer:
    """One stage of training.

    Attributes:
        init: Returns the first params and model state.
        loss_fn: Takes params, model state, a key and a batch.
        pace: Scales each update, by the share of the stage that is done.
    """

    init: Callable[[Replica, Data], tuple[Any, Any]]
    loss_fn: Callable[[Any, Any, PRNGKeyArray, Batch], Outcome]
    optimizer: optax.GradientTransformation
    sampler: Sampler
    epochs: int
    pace: Callable[[Array], Any] = lambda _: 1.0
    evaluator: Evaluator | None = None


# The stages, such as pre-training and then training, for a replica's hyperparameters. It is called
# while a program is traced, so replicas whose numbers differ still share that program.
Stages = Callable[[Hyperparameters], Sequence[Trainer]]


class State(NamedTuple):
    """A replica after `epoch` epochs, counted through all its stages.

    Attributes:
        history: Loss and accuracy for each epoch and each of `SIDES`; NaN where not measured.
        test_logits: From the latest evaluation, like `validation_logits`. The last epoch has one.
    """

    epoch: Int[Array, ""]
    params: Any
    model_state: Any
    opt_state: Any
    history: Float[Array, "epochs sides 2"]
    test_logits: Float[Array, "n_test outputs"]
    validation_logits: Float[Array, "n_validation outputs"]
