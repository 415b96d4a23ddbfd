"""Functions that are told of each network after each chunk of its epochs.

See docs/reference/extending.md.
"""

from typing import Any

import numpy as np
from ml_collections import FrozenConfigDict

from jaxaudio import extras
from jaxaudio.run import names
from jaxaudio.run.training import Callback, Network
from jaxaudio.storage import runs
from jaxaudio.train.trainer import SIDES, State


def of(config: FrozenConfigDict) -> list[Callback]:
    named = filter(None, map(str.strip, config.train.callbacks.split(",")))
    return [
        TensorBoard() if name == "tensorboard" else names.resolve(name, "train.callbacks")
        for name in named
    ]


class TensorBoard:
    """Writes each network's learning curves to `tensorboard/` in its run's folder."""

    def __init__(self) -> None:
        self.open = extras.imported("tensorboardX", "tensorboard").SummaryWriter
        self.epochs_written: dict[Network, int] = {}
        self.writers: dict[Network, Any] = {}

    def __call__(self, network: Network, state: State) -> None:
        if network not in self.writers:
            folder = network.workdir / "tensorboard" / runs.replica_name(network.seed, network.fold)
            self.writers[network] = self.open(str(folder), purge_step=0)  # If it was begun before.
        for epoch in range(self.epochs_written.get(network, 0), int(state.epoch)):
            for side, measures in zip(SIDES, state.history[epoch], strict=True):
                for name, value in zip(("loss", "accuracy"), measures, strict=True):
                    if np.isfinite(value):
                        self.writers[network].add_scalar(f"{name}/{side}", float(value), epoch + 1)
        self.epochs_written[network] = int(state.epoch)
        self.writers[network].flush()
        if state.epoch == len(state.history):
            self.writers.pop(network).close()
