"""Trains a job's replicas in waves, stopping every few seconds to save them and show progress."""

import contextlib
import functools
import shutil
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import jax
import numpy as np
import tqdm

from jaxaudio.train import devices, files, folder, plan, program, schedule, tables
from jaxaudio.train.job import Job
from jaxaudio.train.replica import Replica, State

Pair = tuple[int, int]  # A seed, and a fold's place.
Checkpoint = tuple[State, float]  # With the training time so far.

_CHUNK_SECONDS = 2.0  # The most work that a kill loses, unless one epoch takes longer.
_BAR = "{desc} {percentage:3.0f}%|{bar}| {elapsed} gone, {remaining} left"


def fit(job: Job, workdir: Path) -> folder.Run:
    """Starts, resumes or just opens the job's run in `workdir`."""
    with folder.claim(workdir, job):
        if not folder.is_finished(workdir):
            outcomes = []
            for seed, fold, state, seconds in _train(job, workdir / folder.PROGRESS):
                weights = folder.replica_file(workdir / folder.WEIGHTS, seed, fold)
                files.write_arrays(weights, _by_name(state.params))
                # Copies, since a view would keep its whole wave in memory.
                kept = state.history, state.test_logits, state.validation_logits
                history, test, validation = map(np.array, kept)
                bank = jax.tree.map(np.array, state.params.get("frontend"))
                outcomes.append(
                    tables.Outcome(seed, fold, history, test, validation, bank, seconds)
                )
            found = tables.make(job, sorted(outcomes, key=lambda o: (o.seed, o.fold)))
            folder.finish(workdir, found, tables.worst_waves(job, found["predictions"]))
        with contextlib.suppress(FileNotFoundError):
            shutil.rmtree(workdir / folder.PROGRESS)
        return folder.read(workdir)


def _train(job: Job, progress: Path) -> Iterator[tuple[int, int, State, float]]:
    """Yields each replica's seed, fold, final state and training time."""
    # Fold by fold, since a wave waits for its largest fold.
    pairs, epochs = sorted(job.replicas, key=lambda pair: pair[::-1]), job.trainer.epochs
    online = job.trainer.augment is not None
    arrays, folds = plan.expand(
        job.fixed, job.waves, job.labels, job.folds, job.copies, keep_waves=online
    )

    @functools.lru_cache(2 * devices.capacity())
    def replica(pair: Pair) -> Replica:
        return jax.device_get(plan.replica(*pair, folds))

    # Compiled ahead, so that neither the training time nor the time left includes compiling.
    compiled = program.build(job.trainer, replica(pairs[0]), arrays, len(pairs))
    size, (blank,) = compiled.wave.size, compiled.init([replica(pairs[0])])

    paths = {pair: folder.replica_file(progress, *pair) for pair in pairs}
    done = sum(int(_restore(path, blank)[0].epoch) for path in paths.values())
    title = f"{'Resuming' if done else 'Training'} {len(pairs)} networks"
    held: dict[Pair, Checkpoint] = {}
    unsaved: dict[Pair, Checkpoint] = {}
    chunk = 1
    with tqdm.tqdm(desc=title, total=len(pairs) * epochs, initial=done, bar_format=_BAR) as bar:
        while pairs:
            while new := [p for p in schedule.candidates(pairs, size) if p not in held][:size]:
                for pair, state in zip(new, compiled.init([*map(replica, new)]), strict=True):
                    held[pair] = _restore(paths[pair], state)
            members = schedule.turn({p: int(state.epoch) for p, (state, _) in held.items()}, size)
            states = [held[pair][0] for pair in members]
            until = [min(int(state.epoch) + chunk, epochs) for state in states]
            began = time.perf_counter()
            running = compiled.start(states, [*map(replica, members)], until)
            _save(paths, unsaved)  # The last chunk's, while the devices work on this one.
            advanced = compiled.wave.unstack(running)
            took = time.perf_counter() - began

            gains = [end - int(state.epoch) for end, state in zip(until, states, strict=True)]
            bar.update(sum(gains))
            chunk = int(np.clip(max(gains) * _CHUNK_SECONDS / took, 1, epochs))
            for pair, state, gain in zip(members, advanced, gains, strict=False):
                held[pair] = unsaved[pair] = state, held[pair][1] + (took if gain else 0)
                if state.epoch == epochs:
                    pairs.remove(pair)
                    yield *pair, *held.pop(pair)
        _save(paths, unsaved)


def _save(paths: dict[Pair, Path], unsaved: dict[Pair, Checkpoint]) -> None:
    while unsaved:
        pair, checkpoint = unsaved.popitem()
        files.write_arrays(paths[pair], _by_name(checkpoint))


def _by_name(tree: Any) -> dict[str, Any]:
    leaves = jax.tree.leaves_with_path(tree)
    return {jax.tree_util.keystr(path, simple=True, separator="/"): leaf for path, leaf in leaves}


def _restore(path: Path, fresh: State) -> Checkpoint:
    """The saved state and its training time, or else the fresh state and no time."""
    start = fresh, 0.0
    if not path.exists():
        return start
    with files.intact(path):
        # A checkpoint of jaxaudio 0.1 lacks these, and its configs have no use for them.
        arrays = {"0/validation_logits": fresh.validation_logits} | files.read_arrays(path)
        leaves = [arrays[name] for name in _by_name(start)]
    state, seconds = jax.tree.unflatten(jax.tree.structure(start), leaves)
    return state, float(seconds)
