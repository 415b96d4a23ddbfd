"""Runs a function on many shares of some work as a Slurm job array, through submitit."""

import contextlib
import dataclasses
import itertools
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
from typing import Any, NamedTuple

import numpy as np

from jaxaudio import extras, progress
from jaxaudio.errors import UserError

_DEFAULTS = {"time": "240", "cpus_per_task": "4", "mem": "16G"}
_NUMBERS = ("time", "array_parallelism", "jobs")
_MOST_TIMEOUTS = 20  # Preemptions do not count.
_ASK_QUEUE_S = 60  # Clusters dislike being asked often.
# What Slurm tells a running job of itself. Its other variables say where and how to submit.
_OF_A_JOB = r"(SLURM_(?!CONF|CLUSTERS|JWT|TIME_FORMAT)|SLURMD_|SRUN_|SUBMITIT_).*"

_MOST_JOBS = 1000  # Slurm's usual limit for an array.
_LEAST_JOBS, _BYTES_A_JOB = 8, 2**33  # Of recordings: about a day of them.


class Ended(NamedTuple):
    """How a job ended: with its function's `result`, or else with a `fault` to tell the user."""

    result: Any
    fault: str | None


@dataclasses.dataclass(frozen=True)
class _Requeued:
    function: Callable[[Any], Any]

    def __call__(self, share: Any) -> Any:
        return self.function(share)

    def checkpoint(self, share: Any) -> Any:
        """Tells submitit to requeue the very same call after a preemption or a timeout."""
        from submitit.helpers import DelayedSubmission

        return DelayedSubmission(self, share)


@dataclasses.dataclass(frozen=True)
class Array:
    """A submitit executor, and the number of `jobs` to share files among, if the user chose one."""

    executor: Any
    jobs: int | None = None

    def shares(self, files: Sequence[Path]) -> list[list[Path]]:
        """Returns runs of adjacent files, with about as many bytes in each."""
        sizes = np.array([1 + (file.stat().st_size if file.is_file() else 0) for file in files])
        count = self.jobs or np.clip(sizes.sum() // _BYTES_A_JOB, _LEAST_JOBS, _MOST_JOBS)
        owners = ((sizes.cumsum() - sizes / 2) / max(sizes.sum(), 1) * count).astype(int)
        pairs = itertools.groupby(zip(owners, files, strict=True), lambda pair: pair[0])
        return [[file for _, file in own] for _, own in pairs]

    def map(self, function: Callable[[Any], Any], shares: Sequence[Any]) -> list[Any]:
        """Returns the function's result for each share, if every job gets that far."""
        ended = self.attempt(function, shares)
        if faults := [own.fault for own in ended if own.fault]:
            raise UserError(f"{len(faults)} of {len(ended)} shares are unfinished. {faults[0]}")
        return [own.result for own in ended]

    def attempt(self, function: Callable[[Any], Any], shares: Sequence[Any]) -> list[Ended]:
        """Submits a job for each share, and waits. A requeued job calls `function` again."""
        from submitit.core.utils import FailedJobError

        if not shares:
            return []
        try:
            with outside_any_job():
                jobs = self.executor.map_array(_Requeued(function), shares)
        except FailedJobError as error:
            raise UserError(f"Slurm refused the jobs: {error}. Check --slurm's options.") from error
        print(
            f"Submitted {len(jobs)} jobs as {jobs[0].job_id.partition('_')[0]}, with logs in "
            f"{self.executor.folder}. They go on if this command stops; scancel ends them.",
            file=sys.stderr,
        )
        wait(jobs)
        return [*map(_ended, jobs)]


def _ended(job: Any) -> Ended:
    has_result = job.paths.result_pickle.exists() and not job.exception()
    died = f"Its job ended early; see {job.paths.stdout}. The same command resumes it."
    ended = Ended(job.result(), None) if has_result else Ended(None, died)
    for pickle in (job.paths.submitted_pickle, job.paths.result_pickle):
        pickle.unlink(missing_ok=True)
    return ended


def array(folder: Path, options: str) -> Array:
    """Returns an array for sbatch's long `options`, such as "partition=gpu gpus=1 time=60".

    Its logs will be below `folder`.
    """
    given = _parse(options)
    jobs = int(given.pop("jobs", 0)) or None
    if "%" in str(folder.resolve()):
        raise UserError(f"Slurm reads the % in {folder} as a pattern. Choose a path without one.")
    submitit = extras.imported("submitit", "slurm")
    if not (shutil.which("sbatch") and shutil.which("srun")):
        raise UserError("Slurm's sbatch was not found. Run on a login node, or without --slurm.")
    # Slurm refuses two ways of asking for the same thing.
    rivals = {"mem_per_cpu": "mem", "mem_per_gpu": "mem", "cpus_per_gpu": "cpus_per_task"}
    replaced = {rivals.get(name) for name in given}
    chosen = {name: value for name, value in _DEFAULTS.items() if name not in replaced} | given
    # A new folder, since submitit would unpickle any file that had the name of a job's result.
    logs = folder / f"{time.strftime('%Y%m%d-%H%M%S')}-{secrets.token_hex(4)}"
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
    return Array(executor, jobs)


def _parse(options: str) -> dict[str, Any]:
    given: dict[str, Any] = {}
    try:
        for word in shlex.split(options):
            if not (match := re.fullmatch(r"-*([a-z][a-z_-]+)(?:=(.+))?", word)):
                raise ValueError(f"{word!r} is not NAME=VALUE")
            name, value = match[1].replace("-", "_"), match[2] or True
            if name in _NUMBERS and not re.fullmatch(r"[1-9]\d*", str(value)):
                raise ValueError(f"{name} must be a whole number, and time is in minutes")
            given[name] = value
    except ValueError as error:
        raise UserError(
            f'Cannot read --slurm: {error}. Write it as --slurm="partition=gpu time=60", or put '
            "a bare --slurm last."
        ) from error
    return given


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
    with progress.bar("Jobs", len(jobs)) as bar:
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
