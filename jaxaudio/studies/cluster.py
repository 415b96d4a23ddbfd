"""Trains a study's cells as a Slurm job array, through submitit.

Workers share nothing but the study folder. Each plans the study again and trains one cell as a
local study would, so a requeued worker resumes from that cell's checkpoints.
"""

import contextlib
import dataclasses
import re
import shlex
import shutil
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import tqdm

from jaxaudio.errors import UserError
from jaxaudio.studies import cells
from jaxaudio.studies.catalogue import Plan

FOLDER = "slurm"
_DEFAULTS = {"time": "240", "cpus_per_task": "4", "mem": "16G"}
_MOST_TIMEOUTS = 20  # Preemptions do not count.

Replan = Callable[[], Plan]


def slurm(workdir: Path, options: str) -> Any:
    """An executor for `options`: sbatch's long ones, such as "partition=gpu gpus=1 time=60"."""
    given = _parse(options)
    if "%" in str(workdir.resolve()):
        raise UserError(f"Slurm reads the % in {workdir} as a pattern. Choose another --workdir.")
    try:
        import submitit
    except ImportError as error:
        raise UserError("--slurm needs submitit. Install jaxaudio's slurm extra.") from error
    if not (shutil.which("sbatch") and shutil.which("srun")):
        raise UserError("Slurm's sbatch was not found. Run on a login node, or without --slurm.")
    # Slurm refuses two ways of asking for the same thing.
    rivals = {"mem_per_cpu": "mem", "mem_per_gpu": "mem", "cpus_per_gpu": "cpus_per_task"}
    replaced = {rivals.get(name) for name in given}
    chosen = {name: value for name, value in _DEFAULTS.items() if name not in replaced} | given
    executor = submitit.SlurmExecutor(workdir / FOLDER, max_num_timeout=_MOST_TIMEOUTS)
    executor.update_parameters(
        job_name="jaxaudio",
        time=int(chosen.pop("time")),
        array_parallelism=int(chosen.pop("array_parallelism", 256)),
        stderr_to_stdout=True,
        # Some versions of srun forget the job's --cpus-per-task.
        setup=['export SRUN_CPUS_PER_TASK="${SLURM_CPUS_PER_TASK:-1}"'],
        additional_parameters={"requeue": True} | chosen,
    )
    return executor


def _parse(options: str) -> dict[str, Any]:
    given: dict[str, Any] = {}
    try:
        for word in shlex.split(options):
            if not (match := re.fullmatch(r"-*([a-z][a-z_-]+)(?:=(.+))?", word)):
                raise ValueError(f"{word!r} is not NAME=VALUE")
            name, value = match[1].replace("-", "_"), match[2] or True
            if name in ("time", "array_parallelism") and not re.fullmatch(r"[1-9]\d*", str(value)):
                raise ValueError(f"{name} must be a whole number, and time is in minutes")
            given[name] = value
    except ValueError as error:
        raise UserError(
            f'Cannot read --slurm: {error}. Write it as --slurm="partition=gpu time=60", or put '
            "a bare --slurm last."
        ) from error
    return given


@dataclasses.dataclass(frozen=True)
class _Worker:
    replan: Replan
    workdir: Path

    def __call__(self, index: int, key: str) -> str | None:
        """Trains a cell, and returns why that failed, if it did."""
        plan = self.replan()
        found = plan.study.cells[index : index + 1]
        if not found or cells.key(cells.prepare(plan, found[0])) != key:
            return "The study or its data changed while the job waited. Repeat the command."
        outcome = cells.attempt(plan, found[0], self.workdir)
        return outcome if isinstance(outcome, str) else None

    def checkpoint(self, *args: Any) -> Any:
        """What submitit should requeue after a preemption or a timeout: the very same call."""
        from submitit.helpers import DelayedSubmission

        return DelayedSubmission(self, *args)


def train(executor: Any, plan: Plan, replan: Replan, workdir: Path) -> dict[int, str]:
    """Submits each untrained cell once, and waits. Returns why cells failed, by their index."""
    from submitit import helpers
    from submitit.core.utils import FailedJobError

    waiting: dict[str, list[int]] = {}
    for index, cell in enumerate(plan.study.cells):
        with contextlib.suppress(Exception):  # The study will report it, with no job needed.
            if not cells.is_trained(ready := cells.prepare(plan, cell), workdir):
                waiting.setdefault(cells.key(ready), []).append(index)
    if not waiting:
        return {}
    firsts = [indices[0] for indices in waiting.values()]
    try:
        with helpers.clean_env():  # Or a job that this runs in would pass on its own allocation.
            jobs = executor.map_array(_Worker(replan, workdir), firsts, list(waiting))
    except FailedJobError as error:
        raise UserError(f"Slurm refused the jobs: {error}. Check --slurm's options.") from error
    print(
        f"Submitted {len(jobs)} cells as job {jobs[0].job_id.partition('_')[0]}, with logs in "
        f"{workdir / FOLDER}. They go on if this command stops; scancel ends them.",
        file=sys.stderr,
    )
    for _ in tqdm.tqdm(helpers.as_completed(jobs, poll_frequency=1), "Cells", len(jobs)):
        pass

    lost: dict[int, str] = {}
    for job, indices in zip(jobs, waiting.values(), strict=True):
        died = f"Its job ended early; see {job.paths.stdout}. The same command resumes it."
        if reason := died if job.exception() else job.result():
            lost |= dict.fromkeys(indices, reason)
        for pickle in (job.paths.submitted_pickle, job.paths.result_pickle):
            pickle.unlink(missing_ok=True)
    return lost
