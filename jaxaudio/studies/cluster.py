"""Trains a study's cells as a Slurm job array.

Workers share nothing but the study folder. Each plans the study again and trains one cell as a
local study would, so a requeued worker resumes from that cell's checkpoints.
"""

import contextlib
import functools
from collections.abc import Callable, Sequence
from pathlib import Path

from jaxaudio import slurm
from jaxaudio.studies import cells
from jaxaudio.studies.catalogue import Plan

Replan = Callable[[], Plan]


def train(
    array: slurm.Array,
    whole: Plan,
    replan: Replan,
    workdir: Path,
    places: Sequence[int],
    seeds: int,
) -> dict[int, str]:
    """Submits each untrained cell at these places once, and waits.

    It returns why cells failed, by their order among those.
    """
    plan = whole.narrowed(places, seeds)
    waiting: dict[str, list[int]] = {}
    for index, cell in enumerate(plan.study.cells):
        with contextlib.suppress(Exception):  # The study will report it, with no job needed.
            if not cells.is_trained(ready := cells.prepare(plan, cell), workdir):
                waiting.setdefault(cells.key(ready), []).append(index)
    firsts = [(places[indices[0]], key) for key, indices in waiting.items()]
    ended = array.attempt(functools.partial(_train_cell, replan, workdir, seeds), firsts)
    lost: dict[int, str] = {}
    for own, indices in zip(ended, waiting.values(), strict=True):
        if reason := own.fault or own.result:
            lost |= dict.fromkeys(indices, reason)
    return lost


def _train_cell(replan: Replan, workdir: Path, seeds: int, share: tuple[int, str]) -> str | None:
    """Trains the cell with this index and key, and returns why that failed, if it did."""
    whole, (index, key) = replan(), share
    plan = whole.narrowed(range(len(whole.study.cells))[index : index + 1], seeds)
    found = plan.study.cells
    if not found or cells.key(cells.prepare(plan, found[0])) != key:
        return "The study or its data changed while the job waited. Repeat the command."
    (outcome,) = cells.attempt(plan, found, workdir)
    return outcome if isinstance(outcome, str) else None
