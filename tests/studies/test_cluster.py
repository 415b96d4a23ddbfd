import os
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest
import submitit

from jaxaudio.errors import UserError
from jaxaudio.studies import cluster
from tests.cli.commands import jaxaudio, timeless

# Two cells, one of them in two arms. A worker stops in its cell while the file `hold` exists.
STUDY = """
import os, time
from pathlib import Path
from jaxaudio.studies import Cell, Study
from jaxaudio.run import training

def get_study(setting):
    if "SUBMITIT_LOCAL_JOB_ID" in os.environ:
        home, save = Path(__file__).parent, training._save
        def save_and_hold(unsaved):
            saved = bool(unsaved)
            save(unsaved)
            if saved:
                (home / f"worker-{os.getpid()}").touch()
                while (home / "hold").exists():
                    time.sleep(0.01)
        training._save = save_and_hold
    depths = {"one": 1, "two": 2, "one again": 1}
    return Study("?", [Cell(arm, {"model.depth": depth}) for arm, depth in depths.items()])
"""


def wait_for(condition):
    deadline = time.monotonic() + 240
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


@pytest.mark.slow
def test_workers_that_are_killed_preempted_or_doubled_give_the_local_tables(
    tmp_path, write_tones, monkeypatch
):
    (tmp_path / "mine.py").write_text(STUDY)
    tones, workdir = write_tones(tmp_path / "tones", noise=3), tmp_path / "cluster"
    args = "study", tmp_path / "mine.py", tones, "--config.data.num_folds=2", "--workdir"
    assert jaxaudio(*args, tmp_path / "local") == 0

    submitted = []

    class Local(submitit.LocalExecutor):
        def map_array(self, worker, indices, keys):
            self.update_parameters(timeout_min=60)
            submitted.append(indices)
            if len(submitted) == 2:  # As if an earlier command's job were still there.
                self.twin = self.submit(worker, indices[0], keys[0])
            return super().map_array(worker, indices, keys)

    executor = Local(tmp_path / "logs")
    monkeypatch.setattr(cluster, "slurm", lambda *_: executor)
    monkeypatch.setenv("JAX_NUM_CPU_DEVICES", "2")

    def workers():
        return [int(path.name.removeprefix("worker-")) for path in tmp_path.glob("worker-*")]

    def kill_one_and_preempt_the_other():
        try:
            wait_for(lambda: len(workers()) == 2)
            killed, preempted = map(psutil.Process, workers())
            killed.kill()
            preempted.send_signal(submitit.JobEnvironment._usr_sig())
            preempted.wait(60)
        finally:
            (tmp_path / "hold").unlink()

    (tmp_path / "hold").touch()
    with ThreadPoolExecutor() as pool:
        trouble = pool.submit(kill_one_and_preempt_the_other)
        assert jaxaudio(*args, workdir, "--slurm") == 1
        trouble.result()
    assert "Its job ended early" in (workdir / "cells.csv").read_text()
    assert len(workers()) == 3 and len(list(workdir.glob("cells/*/*/results.csv"))) == 1

    assert jaxaudio(*args, workdir, "--slurm") == 0
    assert executor.twin.result() is None
    assert len(workers()) == 4  # Of the twins, only one trained.
    assert jaxaudio(*args, workdir, "--slurm") == 0
    assert submitted[0] == [0, 1] and [len(indices) for indices in submitted] == [2, 1]
    assert timeless(workdir) == timeless(tmp_path / "local")
    logs = "".join(path.read_text() for path in (tmp_path / "logs").glob("*_log.err"))
    assert "Resuming 4 networks" in logs


@pytest.fixture
def sbatch(tmp_path, monkeypatch):
    """Stands in for Slurm's commands, and keeps the script that it is given."""
    for name in ("sbatch", "srun"):
        (tmp_path / name).write_text(f'#!/bin/sh\ncp "$1" {tmp_path}/script\necho "batch job 7"\n')
        (tmp_path / name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    return tmp_path / "script"


def test_the_job_script_is_an_array_that_requeues_and_has_the_users_options(sbatch, tmp_path):
    options = (
        "partition=gpu --mem-per-cpu=2G time=60 array-parallelism=2 comment='a $(b)' exclusive"
    )
    cluster.slurm(tmp_path / "my study", options).map_array(print, range(3))
    lines = sbatch.read_text().splitlines()
    flags = {line.removeprefix("#SBATCH --") for line in lines if line.startswith("#SBATCH")}
    assert {"array=0-2%2", "requeue", "signal=USR2@90", "cpus-per-task=4", "time=60"} < flags
    assert {"partition=gpu", "mem-per-cpu=2G", "comment='a $(b)'", "exclusive"} < flags
    assert "mem=16G" not in flags
    assert any(f"submitit.core._submit '{tmp_path}/my study/slurm/" in line for line in lines)
    assert subprocess.run(["bash", "-n", sbatch]).returncode == 0


@pytest.mark.parametrize(
    "name,options,message",
    [
        ("study", "time=2:00:00", "in minutes"),
        ("study", "data/clips", "is not NAME=VALUE"),
        ("study", "comment='a\nb'", "is not NAME=VALUE"),
        ("study", "comment='a", "No closing quotation"),
        ("50%", "", "as a pattern"),
    ],
)
def test_bad_options_are_refused(sbatch, tmp_path, name, options, message):
    with pytest.raises(UserError, match=message):
        cluster.slurm(tmp_path / name, options)


def test_sbatch_keeps_its_settings_but_not_the_allocation_that_it_is_called_from(monkeypatch):
    names = ["SLURM_CONF", "SLURM_CONF_SERVER", "SBATCH_ACCOUNT", "SLURM_JOB_ID", "SLURM_NTASKS"]
    for name in names:
        monkeypatch.setenv(name, "1")
    with cluster.outside_any_job():
        assert [name for name in names if name in os.environ] == names[:3]
    assert all(name in os.environ for name in names)


@pytest.mark.parametrize("gone", ["true", "echo 'error: Invalid job id specified' >&2; exit 1"])
def test_without_accounting_the_queue_tells_that_a_job_is_dead(sbatch, tmp_path, monkeypatch, gone):
    """The queue has the job, then does not answer twice, and then has lost it."""
    script = f"""#!/bin/sh
        echo >> {tmp_path}/asked
        case $(wc -l < {tmp_path}/asked) in 1) echo 7_0;; 2|3) exit 1;; *) {gone};; esac"""
    for name, text in {"squeue": script, "sacct": "#!/bin/sh\nexit 1"}.items():
        (tmp_path / name).write_text(text)
        (tmp_path / name).chmod(0o755)
    monkeypatch.setattr(cluster, "_ASK_QUEUE_S", 0)
    cluster.wait(cluster.slurm(tmp_path / "study", "").map_array(print, range(2)))
    assert len((tmp_path / "asked").read_text()) == 5


def test_without_slurm_it_says_so(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(UserError, match="sbatch was not found"):
        cluster.slurm(tmp_path, "")
