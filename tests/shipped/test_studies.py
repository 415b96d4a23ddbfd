import shutil

import pandas as pd
import pytest

from jaxaudio.run import config
from jaxaudio.studies import catalogue
from tests.cli.commands import jaxaudio

SMALLEST = {"num_seeds": 1, "data.num_folds": 2, "train.epochs": 1, "model.depth": 3}


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    return tmp_path_factory.mktemp("studies")


@pytest.fixture
def workdir(shared):
    """One folder for all, so that they share their cells. Its page would redraw every study."""
    shutil.rmtree(shared / "studies", ignore_errors=True)
    return shared


@pytest.mark.slow
@pytest.mark.parametrize("name", catalogue.built_in())
def test_every_study_reaches_its_report(name, tones, workdir, few_cells, hub, capsys):
    options = [f"--config.{key}={value}" for key, value in SMALLEST.items()]
    assert jaxaudio("study", name, tones, *options, "--workdir", workdir) == 0
    trained = pd.read_csv(workdir / "cells.csv")
    assert len(trained) > 1 and trained.accuracy.between(0, 1).all()
    best = pd.read_csv(workdir / "arms.csv").iloc[0]
    assert f"“{best.arm}”" in capsys.readouterr().out
    assert f"“{best.arm}”" in (workdir / "report.html").read_text("utf-8")
    assert config.load(str(workdir / f"studies/{name}_winner.py")).data.train_fraction == 1
