"""The numbers of a config that a program is given as arrays, and so may differ between replicas."""

from typing import Any

import numpy as np
from ml_collections import FrozenConfigDict

from jaxaudio.augment import catalogue
from jaxaudio.run import augmentation
from jaxaudio.run import config as configs

_OF_TRAINING = ("train.learning_rate", "train.balance", "train.label_smoothing")
_OF_THE_SEEDS = ("num_seeds", "first_seed")


def of(config: FrozenConfigDict) -> dict[str, np.ndarray]:
    """Returns the hyperparameters by dotted key. Of amounts, it gives the least and the most."""
    values = configs.flatten(config.to_dict())
    numbers = {key: values[key] for key in _OF_TRAINING if values[key] is not None}
    copied = augmentation.names(config.augment.expand)  # Their copies are made before training.
    for name in {*augmentation.names(config.augment.online)} & {*augmentation.known(config)}:
        section = config.augment[name]
        if (
            section.get("function") in catalogue.TAKE_ARRAYS
            and name not in copied
            and section.get("amounts")
        ):
            numbers[f"augment.{name}.amounts"] = min(section.amounts), max(section.amounts)
        if (probability := augmentation.probability(config, name)) is not None:
            numbers[f"augment.{name}.probability"] = probability
    return {key: np.array(numbers[key], np.float32) for key in sorted(numbers)}


def without(config: FrozenConfigDict) -> dict[str, Any]:
    """Returns the rest of the config by dotted key, which is what a program is compiled for."""
    values = configs.flatten(config.to_dict())
    # The general probability counts only through those of the augmentations in use.
    return values | dict.fromkeys([*of(config), *_OF_THE_SEEDS, "augment.probability"], "varies")
