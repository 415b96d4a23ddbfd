"""`predict` and `search` on a cluster, with submitit's local executor in place of Slurm."""

import dataclasses
import os
import shutil
import time
from pathlib import Path

import pandas as pd
import pytest
import submitit

from jaxaudio import slurm
from jaxaudio.predict import listening, searching
from jaxaudio.storage import detections
from tests import workers
from tests.cli.commands import jaxaudio
from tests.cli.test_detector import record

RUN = Path(__file__).parents[1] / "stored/v4-detector"


@pytest.fixture
def card(tmp_path):
    """Six recordings, a copy of the first, and a file that is no audio."""
    for seed in range(6):
        record(tmp_path / f"card/{seed}.wav", seed, marked=None)
    shutil.copy(tmp_path / "card/0.wav", tmp_path / "card/6.wav")
    (tmp_path / "card/3b.wav").write_text("No audio.")
    return tmp_path / "card"


@pytest.fixture
def submitted(tmp_path, monkeypatch):
    """The shares of each array. While the file `hold` exists, a job stops after a recording."""
    shares, hold = [], tmp_path / "hold"

    def holding(function):
        def work(share):
            add = detections.Record.add

            def add_and_hold(record, recording):
                add(record, recording)
                with (hold.parent / f"worker-{os.getpid()}").open("a") as heard:
                    print(Path(recording.location).name, file=heard)
                while hold.exists():
                    time.sleep(0.01)

            detections.Record.add = add_and_hold
            return function(share)

        return work

    class Local(submitit.LocalExecutor):
        def map_array(self, worker, given):
            self.update_parameters(timeout_min=60)
            shares.append(given)
            worker = dataclasses.replace(worker, function=holding(worker.function))
            return super().map_array(worker, given)

    monkeypatch.setattr(slurm, "array", lambda *_: slurm.Array(Local(tmp_path / "logs"), jobs=2))
    return shares


@pytest.mark.slow
def test_jobs_that_are_killed_or_preempted_give_one_machines_table(
    card, submitted, tmp_path, monkeypatch, capsys
):
    command = "predict", RUN, card, "--rows=events", "--output"

    with monkeypatch.context() as login_node:
        login_node.setattr(listening.Finder, "events", None)  # It must hear nothing itself.
        with workers.one_killed_and_one_preempted(tmp_path):
            assert jaxaudio(*command, tmp_path / "shared.csv", "--slurm") == 2
        assert "1 of 2 shares are unfinished" in capsys.readouterr().err
        assert not (tmp_path / "shared.csv").exists()
        assert jaxaudio(*command, tmp_path / "shared.csv", "--slurm") == 1  # For the bad file.
    heard = " ".join(path.read_text() for path in tmp_path.glob("worker-*")).split()
    assert sorted(heard) == [f"{number}.wav" for number in range(7)]  # Each just once.
    assert not (tmp_path / "shared.csv.parts/shares").exists()

    assert jaxaudio(*command, tmp_path / "alone.csv") == 1
    for ending in ("csv", "problems.csv"):
        alone = (tmp_path / f"alone.{ending}").read_text()
        assert (tmp_path / f"shared.{ending}").read_text() == alone
    assert "same sound" in alone and "3b.wav" in alone
    assert len((tmp_path / "alone.csv").read_text().splitlines()) > 70


@pytest.mark.slow
def test_a_shared_search_ranks_as_one_machine_does(card, submitted, tmp_path, monkeypatch):
    monkeypatch.setattr(searching, "_EFFORT", searching._EFFORT.times(0.1))
    record(tmp_path / "examples/a.wav", 9, marked=slice(2))
    command = "search", tmp_path / "examples", card, "--output"
    assert jaxaudio(*command, tmp_path / "shared.csv", "--slurm") == 1
    assert [len(shares) for shares in submitted] == [2, 2]
    assert jaxaudio(*command, tmp_path / "alone.csv") == 1
    shared, alone = (tmp_path / f"{name}.csv" for name in ("shared", "alone"))
    got, want = pd.read_csv(shared), pd.read_csv(alone)
    assert len(want) > 70
    by_time = (
        own.sort_values(["path", "start_s", "label"], ignore_index=True) for own in (got, want)
    )
    pd.testing.assert_frame_equal(*by_time, atol=1e-3)  # Features of 16 bits may round otherwise.
    assert got.score.is_monotonic_decreasing
    assert detections.beside(shared).recordings == detections.beside(alone).recordings


@pytest.mark.parametrize("jobs,want", [(2, [1, 4]), (None, [1] * 5), (1, [5])])
def test_shares_are_runs_of_files_with_about_as_many_bytes(tmp_path, jobs, want):
    files = [tmp_path / f"{number}.wav" for number in range(5)]
    for file, size in zip(files, [4000, 1000, 1000, 1000, 1000], strict=True):
        file.write_bytes(bytes(size))
    shares = slurm.Array(None, jobs).shares(files)
    assert [len(share) for share in shares] == want
    assert [file for share in shares for file in share] == files
