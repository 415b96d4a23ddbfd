import pytest
import submitit

from jaxaudio import slurm
from tests import workers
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
        def map_array(self, worker, shares):
            self.update_parameters(timeout_min=60)
            submitted.append([index for index, _ in shares])
            if len(submitted) == 2:  # As if an earlier command's job were still there.
                self.twin = self.submit(worker, shares[0])
            return super().map_array(worker, shares)

    executor = Local(tmp_path / "logs")
    monkeypatch.setattr(slurm, "array", lambda *_: slurm.Array(executor))
    monkeypatch.setenv("JAX_NUM_CPU_DEVICES", "2")

    with workers.one_killed_and_one_preempted(tmp_path):
        assert jaxaudio(*args, workdir, "--slurm") == 1
    assert "Its job ended early" in (workdir / "cells.csv").read_text()
    assert (
        len(workers.pids(tmp_path)) == 3 and len(list(workdir.glob("cells/*/*/results.csv"))) == 1
    )

    assert jaxaudio(*args, workdir, "--slurm") == 0
    assert executor.twin.result() is None
    assert len(workers.pids(tmp_path)) == 4  # Of the twins, only one trained.
    assert jaxaudio(*args, workdir, "--slurm") == 0
    assert submitted[0] == [0, 1] and [len(indices) for indices in submitted] == [2, 1]
    assert timeless(workdir) == timeless(tmp_path / "local")
    logs = "".join(path.read_text() for path in (tmp_path / "logs").glob("*_log.err"))
    assert "Resuming 4 networks" in logs
