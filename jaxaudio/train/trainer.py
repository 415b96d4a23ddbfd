"""What the pure training functions are given."""

import dataclasses
from typing import Any, NamedTuple

import flax.linen as nn
import numpy as np
import optax
from jaxtyping import Float

from jaxaudio.augment.policy import Augment

PADDING = -1  # Ends a list of clip indices, so that folds of any size have one shape.


@dataclasses.dataclass(frozen=True, eq=False)
class Trainer:
    """What all replicas have in common, and the compiler may treat as constant.

    Attributes:
        epochs: Including those of `pretraining`.
        micro_batch: How many clips pass through the network together. A batch's gradient is the
            sum over its micro-batches, so this changes speed and memory, not the mathematics.
        targets: What the network should answer to each label.
        augment: Makes a training batch's inputs from `Clips.waves`, if any, or else `features`.
        augment_inside: Comes between the model's `features` and its `classify`.
        dtype: What the network computes in. Weights, their updates and the loss stay float32.
        decay: Whether the learning rate rises from 0 and falls to 0, in straight lines.
        balance: If given, an epoch draws its clips, and a label with n of them has n ** balance
            times less chance for each. So 1 makes all labels equally common.
        pretraining: In so many first epochs, it lowers the model's `unlabelled_loss` instead.
        multi_label: Whether each class is a question of its own, or just one is right.
        paired: Whether neighbours in a batch mix, so that a micro-batch must be even.
    """

    model: nn.Module
    optimizer: optax.GradientTransformation
    epochs: int
    batch_size: int
    micro_batch: int
    targets: Float[np.ndarray, "labels classes"]
    augment: Augment | None = None
    augment_inside: Augment | None = None
    dtype: str = "float32"
    decay: bool = False
    balance: float | None = None
    pretraining: int = 0
    multi_label: bool = False
    paired: bool = False


class Clips(NamedTuple):
    """The whole data set.

    `features` and `waves` are arrays on the device, or anything else that clip numbers can index.

    Attributes:
        waves: Only if augmentation starts from them.
        shares: For `Trainer.balance`, how much of a whole clip each one is, if some are pieces.
    """

    features: Any
    labels: Any
    waves: Any = None
    shares: Any = None
