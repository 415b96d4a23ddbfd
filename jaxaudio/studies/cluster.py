"""Trains a study's cells as a Slurm job array, through submitit.

Workers share nothing but the study folder. Each plans the study again and trains one cell as a
local study would, so a requeued worker resumes from that cell's checkpoints.
"""

import contextlib
import dataclasses
import os
import re
import secrets
import shlex
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from jaxaudio import progress
from jaxaudio.errors import UserError
from jaxaudio.storage.studies import SLURM
from jaxaudio.studies import cells
from jaxaudio.studies.catalogue import Plan

_DEFAULTS = {"time": "240", "cpus_per_task": "4", "mem": "16G"}
_MOST_TIMEOUTS = 20  # Preemptions do not count.
_ASK_QUEUE_S = 60  # Clusters dislike being asked often.
# What Slurm tells a running job of itself. Its other variables say where and how to submit.
_OF_A_JOB = r"(SLURM_(?!CONF|CLUSTERS|JWT|TIME_FORMAT)|SLURMD_|SRUN_|SUBMITIT_).*"

Replan = Callable[[], Plan]


def slurm(workdir: Path, options: str) -> Any:
    """Returns an executor for sbatch's long `options`, such as "partition=gpu gpus=1 time=60"."""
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
    # A new folder, since submitit would unpickle any file that had the name of a job's result.
    logs = workdir / SLURM / f"{time.strftime('%Y%m%d-%H%M%S')}-{secrets.token_hex(4)}"
    executor = submitit.SlurmExecutor(logs, max_num_timeout=_MOST_TIMEOUTS)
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
        (outcome,) = cells.attempt(plan, found[:1], self.workdir)
        return outcome if isinstance(outcome, str) else None

    def checkpoint(self, *args: Any) -> Any:
        """Tells submitit to requeue the very same call after a preemption or a timeout."""
        from submitit.helpers import DelayedSubmission

        return DelayedSubmission(self, *args)


def train(executor: Any, plan: Plan, replan: Replan, workdir: Path) -> dict[int, str]:
    """Submits each untrained cell once, and waits. Returns why cells failed, by their index."""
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
        with outside_any_job():
            jobs = executor.map_array(_Worker(replan, workdir), firsts, list(waiting))
    except FailedJobError as error:
        raise UserError(f"Slurm refused the jobs: {error}. Check --slurm's options.") from error
    print(
        f"Submitted {len(jobs)} cells as job {jobs[0].job_id.partition('_')[0]}, with logs in "
        f"{executor.folder}. They go on if this command stops; scancel ends them.",
        file=sys.stderr,
    )
    wait(jobs)

    lost: dict[int, str] = {}
    for job, indices in zip(jobs, waiting.values(), strict=True):
        died = f"Its job ended early; see {job.paths.stdout}. The same command resumes it."
        if (
            reason := died
            if not job.paths.result_pickle.exists() or job.exception()
            else job.result()
        ):
            lost |= dict.fromkeys(indices, reason)
        for pickle in (job.paths.submitted_pickle, job.paths.result_pickle):
            pickle.unlink(missing_ok=True)
    return lost


@contextlib.contextmanager
def outside_any_job() -> Iterator[None]:
    """Hides the allocation of a job that this runs in, which new jobs would otherwise inherit."""
    hidden = {name: os.environ.pop(name) for name in [*os.environ] if re.fullmatch(_OF_A_JOB, name)}
    try:
        yield
    finally:
        os.environ.update(hidden)


def wait(jobs: Sequence[Any]) -> None:
    """Returns when every job has a result, or has left the queue without one.

    submitit asks only `sacct`, which knows nothing on a cluster without accounting.
    """
    asked, absences = time.monotonic(), 0
    with progress.bar("Cells", len(jobs)) as bar:
        # Twice absent, since a shared file system may be slow to show a result.
        while bar.n < len(jobs) and absences < 2:
            time.sleep(min(1, _ASK_QUEUE_S))
            bar.update(sum(job.done() for job in jobs) - bar.n)
            if time.monotonic() - asked >= _ASK_QUEUE_S:
                asked = time.monotonic()
                absences = absences + 1 if _has_left_queue(jobs[0].job_id) else 0


def _has_left_queue(job_id: str) -> bool:
    """Says whether all of a job's array is gone. If Slurm does not answer, it is not."""
    if not shutil.which("squeue"):
        return False
    command = ["squeue", "--noheader", "--format=%i", f"--jobs={job_id.partition('_')[0]}"]
    unfiltered = {
        name: value for name, value in os.environ.items() if not name.startswith("SQUEUE_")
    }
    answer = subprocess.run(command, capture_output=True, text=True, env=unfiltered)
    return "Invalid job id" in answer.stderr or not (answer.returncode or answer.stdout.strip())
