"""Estimates how long a study will take, from a few timed forward passes of each network."""

import functools
import math
import timeit
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import numpy as np
import pandas as pd

from jaxaudio.run import augmentation, job
from jaxaudio.storage.runs import is_finished
from jaxaudio.studies import cells
from jaxaudio.studies.catalogue import Plan
from jaxaudio.train import loop

_PASSES_PER_STEP = 2.7  # A forward and backward pass takes about this many forward ones.
_START_SECONDS = 6.0  # To compile, and to write the tables.


def estimate(plan: Plan, workdir: Path) -> pd.DataFrame:
    """Returns each cell's `arm`, `changes`, `seconds` still needed, and `status`."""
    rows, seen = [], set[Path]()
    for cell in plan.study.cells:
        try:
            runs = {path: run for run, path in cells.runs(cells.prepare(plan, cell), workdir)}
            left = [runs[path] for path in runs.keys() - seen if not is_finished(path)]
            seen |= runs.keys()
            seconds, status = math.fsum(map(_seconds, left)), "to train" if left else "reused"
        except Exception as error:
            seconds, status = 0.0, f"will fail: {cells.failure(error)}"
        rows.append((cell.arm, cells.describe(cell), seconds, status))
    return pd.DataFrame(rows, columns=["arm", "changes", "seconds", "status"])


def _seconds(ready: job.Job) -> float:
    lesson, key, wave = ready.lesson, jax.random.PRNGKey(0), ready.examples.waves[0]
    batch = np.random.default_rng(0).standard_normal((lesson.micro_batch, *ready.shape), np.float32)
    shapes = jax.eval_shape(lesson.model.init, key, batch)
    variables = jax.tree.map(lambda leaf: np.full(leaf.shape, 0.01, leaf.dtype), shapes)
    share = 1.0  # Of a clip, in a training crop.
    forward = _time(lesson.model.apply, variables, batch) / len(batch)
    augment = 0.0
    if online := lesson.augmentations({}):
        assert lesson.targets is not None
        given = np.stack([wave, wave]) if augmentation.needs_waves(ready.config) else batch[[0, 0]]
        inputs = jax.random.split(key), given, lesson.targets[:2]
        augmented = functools.partial(lesson.augmented, online)
        augment = _time(augmented, *inputs) / 2
        share = jax.eval_shape(augmented, *inputs).inputs.shape[1] / ready.shape[0]

    trained = max(len(fold.train) for fold in ready.folds)
    held_out = max(len(fold.validation) + len(fold.test) for fold in ready.folds)
    epoch = (1 + len(ready.copies)) * trained * (_PASSES_PER_STEP * share * forward + augment)
    network = (
        lesson.all_epochs * epoch + min(loop.EVALUATIONS, lesson.all_epochs) * held_out * forward
    )
    return _START_SECONDS + network * max(len(ready.replicas) / jax.device_count(), 1)


def _time(function: Callable[..., Any], *args: Any) -> float:
    call = functools.partial(jax.jit(function), *jax.device_put(args))
    return min(timeit.repeat(lambda: jax.block_until_ready(call()), number=1, repeat=5))
