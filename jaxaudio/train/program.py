"""Compiles training once for all seeds, folds and epochs, for as many replicas as fit."""

import dataclasses
import functools
import math
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import jax
import numpy as np

from jaxaudio.errors import UserError
from jaxaudio.train import devices, replica
from jaxaudio.train.replica import Replica, State
from jaxaudio.train.trainer import Clips, Trainer


@dataclasses.dataclass(frozen=True)
class Program:
    """`replica.init` and `replica.run` for up to `wave.size` replicas, with the clips in place."""

    wave: devices.Wave
    clips: Clips
    compiled_init: Any
    compiled_run: Any

    def init(self, replicas: Sequence[Replica]) -> list[State]:
        states = self.compiled_init(self.wave.stack(replicas), self.clips)
        return self.wave.unstack(states)[: len(replicas)]

    def start(self, states: Sequence[State], replicas: Sequence[Replica], until: Any) -> State:
        """Sets the devices to work, and returns at once. `wave.unstack` waits for the states."""
        until = np.pad(np.asarray(until, np.int32), (0, self.wave.size - len(states)))
        return self.compiled_run(*map(self.wave.stack, (states, replicas, list(until))), self.clips)

    @property
    def bytes_per_device(self) -> int:
        """What a device needs besides the clips: work space, and a state coming and going."""
        sizes = self.compiled_run.memory_analysis()
        return sizes.temp_size_in_bytes + 2 * sizes.output_size_in_bytes


def build(trainer: Trainer, like: Replica, arrays: Sequence[Any], count: int) -> Program:
    """The program for `count` replicas shaped `like` that one. `arrays` are the fields of `Clips`.

    It compiles for one replica on each device, asks the compiler how much memory that takes, and
    compiles again only if more would fit, or fewer do.
    """
    room, clips = devices.memory(), Clips(*arrays)
    if not devices.on_cpu():  # Cores read the mapped file itself.
        if (size := sum(array.nbytes for array in jax.tree.leaves(clips))) <= room / 2:
            room -= size
        else:
            clips = jax.tree.map(lambda a: devices.OnHost(a) if a.ndim > 1 else a, clips)

    program = _compile(trainer, like, clips, min(count, jax.device_count()))
    fit = room // program.bytes_per_device * (1 if devices.on_cpu() else jax.device_count())
    least = 2 if trainer.paired else 1
    if not fit and trainer.micro_batch > least:
        share = room / program.bytes_per_device / 2
        smaller = least * math.ceil(trainer.micro_batch * share / least)
        del program  # And its copy of the clips.
        return build(dataclasses.replace(trainer, micro_batch=smaller), like, arrays, count)
    if not fit:
        raise UserError(
            f"Training on one clip needs {program.bytes_per_device / 2**30:.1f} GiB, and the limit "
            f"here is {room / 2**30:.1f} GiB. Lower config.data.clip_seconds or config.model.depth."
        )
    size = min(count, fit, devices.capacity())
    if size == program.wave.size:
        return program
    return _compile(trainer, like, clips if size < program.wave.size else program.clips, size)


def _compile(trainer: Trainer, like: Replica, clips: Clips, size: int) -> Program:
    wave = devices.Wave.of(size)
    replicas, clips = wave.stack([like]), wave.share(clips)
    init = wave.map(functools.partial(replica.init, trainer)).lower(replicas, clips)
    with ThreadPoolExecutor() as pool:  # Each takes seconds, and mostly on one core.
        compiled_init = pool.submit(init.compile)
        states = jax.tree.map(
            lambda leaf: leaf.update(sharding=replicas.key.sharding), init.out_info
        )
        run = wave.map(functools.partial(replica.run, trainer))
        compiled_run = run.lower(states, replicas, states.epoch, clips).compile()
    return Program(wave, clips, compiled_init.result(), compiled_run)
