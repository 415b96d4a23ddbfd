"""Trains replicas in cohorts, stopping every few seconds to save them and show progress."""

import dataclasses
import functools
import math
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Protocol, runtime_checkable

import jax
import numpy as np

from jaxaudio import progress
from jaxaudio.errors import UserError
from jaxaudio.storage import checkpoints, files, runs
from jaxaudio.train import devices, program, turns
from jaxaudio.train.trainer import Data, Hyperparameters, Replica, State, Trainer

Checkpoint = tuple[State, float]  # With the training time so far.

_CHUNK_SECONDS = 2.0  # The most work that a kill loses, unless one epoch takes longer.


@runtime_checkable
class Teachable(Protocol):
    """What to train. If `micro_batch` is over `indivisible`, it must be a dataclass's field."""

    @property
    def all_epochs(self) -> int: ...
    @property
    def micro_batch(self) -> int: ...
    @property
    def indivisible(self) -> int: ...
    def stages(self, hyperparameters: Hyperparameters) -> Sequence[Trainer]: ...


class Network(NamedTuple):
    """One of a run's networks: its folder, its seed, and its fold's place from 0."""

    workdir: Path
    seed: int
    fold: int


# It is called after each chunk of epochs, with the network's state as NumPy arrays.
Callback = Callable[[Network, State], object]


def train(
    lesson: Teachable,
    clips: Data,
    make: Callable[[Network], Replica],
    networks: Sequence[Network],
    callbacks: Sequence[Callback] = (),
) -> Iterator[tuple[Network, State, float]]:
    """Stores each network's weights, and yields it with its final state and its training time."""
    waiting, epochs = [*networks], lesson.all_epochs

    @functools.lru_cache(2 * devices.capacity())
    def replica(network: Network) -> Replica:
        return jax.device_get(make(network))

    # Compiled ahead, so that neither the training time nor the time left includes compiling.
    compiled = compile_to_fit(lesson, replica(waiting[0]), clips, len(waiting))
    size, (blank,) = compiled.cohort.size, compiled.init([replica(waiting[0])])

    done = sum(int(_restore(_checkpoint_file(own), blank)[0].epoch) for own in waiting)
    noun = "networks" if len(waiting) > 1 else "network"
    title = f"{'Resuming' if done else 'Training'} {len(waiting)} {noun}"
    held: dict[Network, Checkpoint] = {}
    unsaved: dict[Network, Checkpoint] = {}
    chunk = 1
    with progress.bar(title, len(waiting) * epochs, done) as bar:
        while waiting:
            while new := [own for own in turns.candidates(waiting, size) if own not in held][:size]:
                for network, state in zip(new, compiled.init([*map(replica, new)]), strict=True):
                    held[network] = _restore(_checkpoint_file(network), state)
            members = turns.turn({own: int(state.epoch) for own, (state, _) in held.items()}, size)
            states = [held[network][0] for network in members]
            until = [min(int(state.epoch) + chunk, epochs) for state in states]
            began = time.perf_counter()
            running = compiled.start(states, [*map(replica, members)], until)
            _save(unsaved)  # The last chunk's, while the devices work on this one.
            advanced = compiled.cohort.unstack(running)
            took = time.perf_counter() - began

            gains = [end - int(state.epoch) for end, state in zip(until, states, strict=True)]
            bar.update(sum(gains))
            chunk = int(np.clip(max(gains) * _CHUNK_SECONDS / took, 1, epochs))
            for network, state, gain in zip(members, advanced, gains, strict=False):
                held[network] = unsaved[network] = state, held[network][1] + (took if gain else 0)
                for callback in callbacks if gain else ():
                    callback(network, state)
                if state.epoch == epochs:
                    waiting.remove(network)
                    _save({network: unsaved.pop(network)})
                    variables = {"params": state.params, **state.model_state}
                    runs.write_weights(*network, variables)
                    yield network, *held.pop(network)


def compile_to_fit(lesson: Teachable, like: Replica, clips: Data, count: int) -> program.Program:
    """Returns the lesson's program, with smaller micro-batches if that is what it takes to fit."""
    try:
        return program.build(lesson.stages, like, clips, count)
    except program.TooLarge as error:
        needed, room = error.needed, error.room
    least = lesson.indivisible
    if lesson.micro_batch <= least:
        raise UserError(
            f"Training on {least} at a time needs {needed / 2**30:.1f} GiB, and the limit here is "
            f"{room / 2**30:.1f} GiB. Lower config.data.clip_seconds or the network's size."
        )
    smaller = least * math.ceil(lesson.micro_batch * room / needed / 2 / least)
    return compile_to_fit(dataclasses.replace(lesson, micro_batch=smaller), like, clips, count)  # type: ignore[type-var]


def _checkpoint_file(network: Network) -> Path:
    return runs.replica_file(network.workdir / runs.PROGRESS, network.seed, network.fold)


def _save(unsaved: dict[Network, Checkpoint]) -> None:
    while unsaved:
        network, checkpoint = unsaved.popitem()
        checkpoints.write(_checkpoint_file(network), _by_name(checkpoint))


def _by_name(tree: Any) -> dict[str, Any]:
    leaves = jax.tree.leaves_with_path(tree)
    return {jax.tree_util.keystr(path, simple=True, separator="/"): leaf for path, leaf in leaves}


def _restore(path: Path, fresh: State) -> Checkpoint:
    """Returns the saved state and its training time, or else the fresh state and no time."""
    start = fresh, 0.0
    if (saved := checkpoints.read(path)) is None:
        return start
    # Outputs are measured again, so those of an earlier release may be absent or of another shape.
    for name in ("validation_logits", "test_logits"):
        if np.shape(saved.get(f"0/{name}", ())) != (own := getattr(fresh, name)).shape:
            saved[f"0/{name}"] = own
    with files.intact(path):
        leaves = [saved[name] for name in _by_name(start)]
    state, seconds = jax.tree.unflatten(jax.tree.structure(start), leaves)
    return state, float(seconds)
