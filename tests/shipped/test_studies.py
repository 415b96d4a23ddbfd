import pandas as pd
import pytest

from jaxaudio.studies import catalogue
from tests.cli.commands import jaxaudio

SMALLEST = {"num_seeds": 1, "data.num_folds": 2, "train.epochs": 1, "model.depth": 3}


@pytest.fixture(scope="module")
def workdir(tmp_path_factory):
    """One folder for all, so that they share their cells, and one page must hold them all."""
    return tmp_path_factory.mktemp("studies")


@pytest.mark.slow
@pytest.mark.parametrize("name", catalogue.built_in())
def test_every_study_trains_all_its_cells_and_reaches_its_report(name, tones, workdir, hub, capsys):
    options = [f"--config.{key}={value}" for key, value in SMALLEST.items()]
    assert jaxaudio("study", name, tones, *options, "--workdir", workdir) == 0
    cells = pd.read_csv(workdir / "cells.csv").query("study == @name")
    assert len(cells) > 1 and cells.accuracy.between(0, 1).all()
    best = pd.read_csv(workdir / "arms.csv").query("study == @name").iloc[0]
    assert f"“{best.arm}”" in capsys.readouterr().out
    assert f"“{best.arm}”" in (workdir / "report.html").read_text("utf-8")
