import os
import subprocess

import pytest

from jaxaudio import slurm
from jaxaudio.errors import UserError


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
    slurm.array(tmp_path / "my study", options).executor.map_array(print, range(3))
    lines = sbatch.read_text().splitlines()
    flags = {line.removeprefix("#SBATCH --") for line in lines if line.startswith("#SBATCH")}
    assert {"array=0-2%2", "requeue", "signal=USR2@90", "cpus-per-task=4", "time=60"} < flags
    assert {"partition=gpu", "mem-per-cpu=2G", "comment='a $(b)'", "exclusive"} < flags
    assert "mem=16G" not in flags
    assert any(f"submitit.core._submit '{tmp_path}/my study/" in line for line in lines)
    assert subprocess.run(["bash", "-n", sbatch]).returncode == 0


@pytest.mark.parametrize(
    "name,options,message",
    [
        ("study", "time=2:00:00", "in minutes"),
        ("study", "data/clips", "is not NAME=VALUE"),
        ("study", "comment='a\nb'", "is not NAME=VALUE"),
        ("study", "comment='a", "No closing quotation"),
        ("study", "jobs=0", "whole number"),
        ("50%", "", "as a pattern"),
    ],
)
def test_bad_options_are_refused(sbatch, tmp_path, name, options, message):
    with pytest.raises(UserError, match=message):
        slurm.array(tmp_path / name, options)


def test_sbatch_keeps_its_settings_but_not_the_allocation_that_it_is_called_from(monkeypatch):
    names = ["SLURM_CONF", "SLURM_CONF_SERVER", "SBATCH_ACCOUNT", "SLURM_JOB_ID", "SLURM_NTASKS"]
    for name in names:
        monkeypatch.setenv(name, "1")
    with slurm.outside_any_job():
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
    monkeypatch.setattr(slurm, "_ASK_QUEUE_S", 0)
    slurm.wait(slurm.array(tmp_path / "study", "").executor.map_array(print, range(2)))
    assert len((tmp_path / "asked").read_text()) == 5


def test_without_slurm_it_says_so(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(UserError, match="sbatch was not found"):
        slurm.array(tmp_path, "")
