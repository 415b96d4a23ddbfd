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

from jaxaudio.train import devices, files, folder, plan, replica, tables
from jaxaudio.train.job import Job
from jaxaudio.train.replica import State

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
                history, logits = jax.device_get((state.history, state.test_logits))
                outcomes.append(tables.Outcome(seed, fold, history, logits, seconds))
            found = tables.make(job, outcomes)
            folder.finish(workdir, found, tables.worst_waves(job, found["predictions"]))
        with contextlib.suppress(FileNotFoundError):
            shutil.rmtree(workdir / folder.PROGRESS)
        return folder.read(workdir)


def _train(job: Job, progress: Path) -> Iterator[tuple[int, int, State, float]]:
    """Yields each replica's seed, fold, final state and training time."""
    pairs, epochs = job.replicas, job.trainer.epochs
    wave = devices.Wave.for_replicas(len(pairs))
    labels = np.searchsorted(job.classes, job.clips.label.tolist()).astype(np.int32)
    online = job.trainer.augment is not None
    arrays, folds = plan.expand(
        job.config, job.waves, labels, job.folds, job.copies, keep_waves=online
    )
    clips = replica.Clips(*wave.share(arrays))
    init = wave.map(functools.partial(replica.init, job.trainer))

    # Compiled ahead, so that neither the training time nor the time left includes compiling.
    replicas = wave.stack([plan.replica(0, 0, folds)])
    states = init(replicas, clips)
    run = wave.map(functools.partial(replica.run, job.trainer))
    run = run.lower(states, replicas, states.epoch, clips).compile()

    blank = wave.unstack(states)[0]
    paths = {pair: folder.replica_file(progress, *pair) for pair in pairs}
    done = sum(int(_restore(path, blank)[0].epoch) for path in paths.values())
    title = f"{'Resuming' if done else 'Training'} {len(pairs)} networks"
    chunk = 1
    with tqdm.tqdm(desc=title, total=len(pairs) * epochs, initial=done, bar_format=_BAR) as bar:
        for first in range(0, len(pairs), wave.size):
            members = pairs[first : first + wave.size]
            replicas = wave.stack([plan.replica(*pair, folds) for pair in members])
            fresh = zip(members, wave.unstack(init(replicas, clips)), strict=False)
            saved = {pair: _restore(paths[pair], state) for pair, state in fresh}
            while min(state.epoch for state, _ in saved.values()) < epochs:
                states = wave.stack([state for state, _ in saved.values()])
                until = wave.stack([np.minimum(s.epoch + chunk, epochs) for s, _ in saved.values()])
                began = time.perf_counter()
                advanced = wave.unstack(run(states, replicas, until, clips))
                took = time.perf_counter() - began
                gains = []
                for pair, state in zip(members, advanced, strict=False):
                    before, seconds = saved[pair]
                    saved[pair] = state, seconds + took
                    files.write_arrays(paths[pair], _by_name(saved[pair]))
                    gains.append(int(state.epoch - before.epoch))
                bar.update(sum(gains))
                chunk = int(np.clip(max(gains) * _CHUNK_SECONDS / took, 1, epochs))
            yield from ((*pair, *saved[pair]) for pair in members)


def _by_name(tree: Any) -> dict[str, Any]:
    leaves = jax.tree.leaves_with_path(tree)
    return {jax.tree_util.keystr(path, simple=True, separator="/"): leaf for path, leaf in leaves}


def _restore(path: Path, fresh: State) -> tuple[State, float]:
    """The saved state and its training time, or else the fresh state and no time."""
    start = fresh, 0.0
    if not path.exists():
        return start
    with files.intact(path):
        arrays = files.read_arrays(path)
        leaves = [arrays[name] for name in _by_name(start)]
    state, seconds = jax.tree.unflatten(jax.tree.structure(start), leaves)
    return state, float(seconds)
