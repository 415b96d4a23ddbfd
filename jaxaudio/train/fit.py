"""Trains a job's replicas in waves, stopping every few seconds to save them and show progress."""

import functools
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import jax
import numpy as np

from jaxaudio import progress
from jaxaudio.augment import policy
from jaxaudio.data.splits import Fold
from jaxaudio.storage import checkpoints, files, runs, trust
from jaxaudio.train import baselines, devices, manifest, own_code, plan, program, schedule, tables
from jaxaudio.train.job import Job
from jaxaudio.train.replica import Replica, State
from jaxaudio.train.trainer import Clips, Trainer

Pair = tuple[int, int]  # A seed, and a fold's place.
Checkpoint = tuple[State, float]  # With the training time so far.

_CHUNK_SECONDS = 2.0  # The most work that a kill loses, unless one epoch takes longer.


def fit(job: Job, workdir: Path, *, with_baselines: bool = True) -> runs.Run:
    """Starts, resumes or just opens the job's run in `workdir`."""
    trust.remember(own_code.names(job.config))
    with runs.claim(workdir, manifest.of(job)):
        if not runs.is_finished(workdir):
            outcomes = []
            for seed, fold, state, seconds in train(
                job.trainer, *_inputs(job), job.replicas, workdir
            ):
                # Copies, since a view would keep its whole wave in memory.
                kept = state.history, state.test_logits, state.validation_logits
                history, test, validation = map(np.array, kept)
                bank = jax.tree.map(np.array, state.params.get("frontend"))
                test = tables.by_clip(job, test, job.folds[fold].test)
                validation = tables.by_clip(job, validation, job.folds[fold].validation)
                outcomes.append(
                    tables.Outcome(seed, fold, history, test, validation, bank, seconds)
                )
            outcomes.sort(key=lambda outcome: (outcome.seed, outcome.fold))
            found = tables.make(job, outcomes)
            found |= {"baselines": baselines.mfcc(job)} if with_baselines else {}
            sound = [outcome for outcome in outcomes if not tables.diverged(job, outcome)]
            worst = tables.worst_waves(job, found["predictions"])
            arrays = {
                "mistakes": {str(clip): wave for clip, wave in worst.items()},
                "scores": {runs.replica_name(o.seed, o.fold): o.test_logits for o in sound},
            }
            if sound and own_code.names(job.config, own_code.PARTS_THAT_PREDICT):
                arrays["probe"] = _probe(job, workdir, sound[0].seed, sound[0].fold)
            runs.finish(workdir, found, **arrays)
        runs.tidy(workdir)
        return runs.read(workdir)


def _probe(job: Job, workdir: Path, seed: int, fold: int) -> dict[str, np.ndarray]:
    """Returns what a network answers to two clips, by which a change of its code will show."""
    waves, params = (
        np.array(job.waves[[0, len(job.clips) - 1]]),
        runs.read_weights(workdir, seed, fold),
    )
    logits = own_code.answers(job.config, params, waves, len(job.classes))
    return {"waves": waves, "logits": logits, "network": np.array([seed, fold])}


def _inputs(job: Job) -> tuple[Clips, Callable[[int, int], Replica]]:
    shares = job.shares if job.trainer.balance is not None else None
    clips, folds = plan.expand(
        job.fixed,
        Clips(None, job.labels[job.owners], job.waves, shares),
        [Fold(fold.name, *map(job.waves_of, fold[1:])) for fold in job.folds],
        job.copies,
        targets=job.trainer.targets,
        keep_waves=policy.needs_waves(job.config),
    )
    unlabelled = [*map(job.unlabelled, job.folds)] if job.trainer.pretraining else []
    return clips, functools.partial(plan.replica, folds=folds, unlabelled=unlabelled)


def train(
    trainer: Trainer,
    arrays: Clips,
    make: Callable[[int, int], Replica],
    pairs: list[Pair],
    workdir: Path,
) -> Iterator[tuple[int, int, State, float]]:
    """Stores each replica's weights, and yields its seed, fold, final state and training time."""
    # Fold by fold, since a wave waits for its largest fold.
    pairs, epochs = sorted(pairs, key=lambda pair: pair[::-1]), trainer.epochs

    @functools.lru_cache(2 * devices.capacity())
    def replica(pair: Pair) -> Replica:
        return jax.device_get(make(*pair))

    # Compiled ahead, so that neither the training time nor the time left includes compiling.
    compiled = program.build(trainer, replica(pairs[0]), arrays, len(pairs))
    size, (blank,) = compiled.wave.size, compiled.init([replica(pairs[0])])

    paths = {pair: runs.replica_file(workdir / runs.PROGRESS, *pair) for pair in pairs}
    done = sum(int(_restore(path, blank)[0].epoch) for path in paths.values())
    title = f"{'Resuming' if done else 'Training'} {len(pairs)} network{'s' * (len(pairs) > 1)}"
    held: dict[Pair, Checkpoint] = {}
    unsaved: dict[Pair, Checkpoint] = {}
    chunk = 1
    with progress.bar(title, len(pairs) * epochs, done) as bar:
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
                    weights = runs.replica_file(workdir / runs.WEIGHTS, *pair)
                    files.write_arrays(weights, _by_name(state.params))
                    yield *pair, *held.pop(pair)
        _save(paths, unsaved)


def _save(paths: dict[Pair, Path], unsaved: dict[Pair, Checkpoint]) -> None:
    while unsaved:
        pair, checkpoint = unsaved.popitem()
        checkpoints.write(paths[pair], _by_name(checkpoint))


def _by_name(tree: Any) -> dict[str, Any]:
    leaves = jax.tree.leaves_with_path(tree)
    return {jax.tree_util.keystr(path, simple=True, separator="/"): leaf for path, leaf in leaves}


def _restore(path: Path, fresh: State) -> Checkpoint:
    """The saved state and its training time, or else the fresh state and no time."""
    start = fresh, 0.0
    if (saved := checkpoints.read(path)) is None:
        return start
    with files.intact(path):
        # A checkpoint of jaxaudio 0.1 lacks these, and its configs have no use for them.
        arrays = {"0/validation_logits": fresh.validation_logits} | saved
        leaves = [arrays[name] for name in _by_name(start)]
    state, seconds = jax.tree.unflatten(jax.tree.structure(start), leaves)
    return state, float(seconds)
