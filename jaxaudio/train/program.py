"""Compiles training once for all seeds, folds, epochs and hyperparameters."""

import dataclasses
import functools
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import jax
import numpy as np

from jaxaudio.train import devices, loop
from jaxaudio.train.trainer import Data, Replica, Stages, State

# First weights are drawn once, so optimising their program takes far longer than it saves.
_HASTY = {"xla_backend_optimization_level": 0}


class TooLarge(MemoryError):
    """Not even one replica fits in memory."""

    def __init__(self, needed: int, room: int) -> None:
        super().__init__(needed, room)
        self.needed, self.room = needed, room


@dataclasses.dataclass(frozen=True)
class Program:
    """`loop.init` and `loop.run` for up to `cohort.size` replicas, with the data in place."""

    cohort: devices.Cohort
    data: Data
    compiled_init: Any
    compiled_run: Any

    def init(self, replicas: Sequence[Replica]) -> list[State]:
        states = self.compiled_init(self.cohort.stack(replicas), self.data)
        return self.cohort.unstack(states)[: len(replicas)]

    def start(self, states: Sequence[State], replicas: Sequence[Replica], until: Any) -> State:
        """Sets the devices to work, and returns at once. `cohort.unstack` waits for the states."""
        until = np.pad(np.asarray(until, np.int32), (0, self.cohort.size - len(states)))
        stacked = map(self.cohort.stack, (states, replicas, list(until)))
        return self.compiled_run(*stacked, self.data)

    @property
    def bytes_per_device(self) -> int:
        """What a device needs besides the data: work space, and a state coming and going."""
        sizes = self.compiled_run.memory_analysis()
        return sizes.temp_size_in_bytes + 2 * sizes.output_size_in_bytes


def build(stages: Stages, like: Replica, data: Data, count: int) -> Program:
    """Returns the program for as many as fit of `count` replicas that are shaped `like` that one.

    It compiles for one replica on each device, asks the compiler how much memory that takes, and
    compiles again only if more would fit, or fewer do.
    """
    room = devices.memory()
    if not devices.on_cpu():  # Cores read the mapped file itself.
        if (size := sum(array.nbytes for array in jax.tree.leaves(data))) <= room / 2:
            room -= size
        else:
            data = jax.tree.map(lambda a: devices.OnHost(a) if a.ndim > 1 else a, data)

    program = _compile(stages, like, data, min(count, jax.device_count()))
    fit = room // program.bytes_per_device * (1 if devices.on_cpu() else jax.device_count())
    if not fit:
        raise TooLarge(program.bytes_per_device, room)
    size = min(count, fit, devices.capacity())
    if size == program.cohort.size:
        return program
    return _compile(stages, like, data if size < program.cohort.size else program.data, size)


def _compile(stages: Stages, like: Replica, data: Data, size: int) -> Program:
    cohort = devices.Cohort.of(size)
    replicas, data = cohort.stack([like]), cohort.share(data)
    init = cohort.map(functools.partial(loop.init, stages)).lower(replicas, data)
    with ThreadPoolExecutor() as pool:  # Each takes seconds, and mostly on one core.
        compiled_init = pool.submit(init.compile, _HASTY if devices.on_cpu() else None)
        states = jax.tree.map(
            lambda leaf: leaf.update(sharding=replicas.key.sharding), init.out_info
        )
        run = cohort.map(functools.partial(loop.run, stages))
        compiled_run = run.lower(states, replicas, states.epoch, data).compile()
    return Program(cohort, data, compiled_init.result(), compiled_run)
