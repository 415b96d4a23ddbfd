"""A learned filter bank on annotated recordings, and then what it is invariant to."""

import shutil

import numpy as np
import pandas as pd
import pytest
import soundfile

from jaxaudio.storage import manifests
from tests.cli.commands import jaxaudio

pytestmark = pytest.mark.slow

OPTIONS = {
    "num_seeds": 1,
    "ear.file": "",
    "data.num_folds": 3,
    "data.validation_fraction": 0.5,
    "data.clip_seconds": 0.1,
    "data.hop_seconds": 0.1,
    "data.smoothing_seconds": "0,0.3",
    "frontend.name": "adaptive",
    "frontend.n_fft": 64,
    "frontend.hop": 32,
    "frontend.bands": 12,
    "model.depth": 2,
    "train.epochs": 40,
}


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    home, rng, rows = tmp_path_factory.mktemp("home"), np.random.default_rng(0), []
    (home / "data").mkdir()
    for i in range(3):
        wave = rng.normal(0, 0.03, 16_000)
        wave[4000 + 2000 * i :][:6000] += 0.3 * np.sin(np.arange(6000))
        soundfile.write(home / f"data/{i}.wav", wave, 4000)
        rows.append(f"{i}.wav,<hum>,{1 + i / 2},{2.5 + i / 2}")
    (home / "data/clips.csv").write_text("\n".join(["path,label,start_s,end_s", *rows]))
    flags = [f"--config.{key}={value}" for key, value in OPTIONS.items()]
    assert jaxaudio("train", home / "data", *flags, "--workdir", home / "run") == 0
    return home


@pytest.mark.learns
def test_intervals_are_found_in_recordings_that_were_not_trained_on(home):
    results = pd.read_csv(home / "run/results.csv")
    assert (results.accuracy > 0.95).all() and results.threshold.between(0, 1).all()
    assert len(pd.read_csv(home / "run/predictions.csv")) == 3 * 40
    page = (home / "run/report.html").read_text("utf-8")
    assert "120 windows of" in page and "Each recording counts as" in page
    assert "median filter" not in page and "with the columns path" not in page


@pytest.mark.learns
def test_all_three_numbers_of_the_filters_are_learned_and_drawn(home):
    filters = pd.read_csv(home / "run/filters.csv")
    assert len(filters) == 3 * 12
    for name in ("centre_hz", "bandwidth_hz", "averaging_s"):
        assert (filters[name] / filters[f"first_{name}"] - 1).abs().max() > 0.01
    assert "<h2>Learned filters</h2>" in (home / "run/report.html").read_text()


@pytest.mark.learns
def test_invariance_finds_its_data_and_sees_that_the_front_end_removes_gain(home, capsys):
    assert jaxaudio("invariance", home / "run") == 0
    assert "Gain of 25% changes 0% of the answers" in capsys.readouterr().out
    table = pd.read_csv(home / "run/invariance/stability.csv")
    assert list(table.stage.unique()) == [
        "input",
        "front end",
        "block0",
        "block1",
        "all_bands",
        "output",
    ]
    gain = table[table.change == "gain"].set_index("stage")
    np.testing.assert_allclose(gain["max"]["input"], 0.01, rtol=1e-3)  # For each per cent.
    assert gain.displacement.drop("input").max() < 1e-3
    ratios = pd.read_csv(home / "run/invariance/covering.csv").query(
        "headline and stage == 'input'"
    )
    ratios = ratios.set_index("augmentation").ratio
    assert ratios["pitch"] < 0.7 < ratios["gaussian"]
    assert (home / "run/invariance/report.html").read_text("utf-8").count("data:image/svg") == 2


def test_missing_or_other_data_is_refused(home, tmp_path, capsys):
    run = shutil.copytree(home / "run", tmp_path / "run")
    manifest = manifests.read(run / "run.json")
    del manifest["source"]  # As in a folder of version 0.1.
    manifests.write(run / "run.json", manifest)
    assert jaxaudio("invariance", run) == 2
    assert "jaxaudio invariance DIR DATA" in capsys.readouterr().err
    other = shutil.copytree(home / "data", tmp_path / "other")
    (other / "clips.csv").write_text((other / "clips.csv").read_text().replace("2.5", "2.2"))
    assert jaxaudio("invariance", run, other) == 2
    assert "is not the data" in capsys.readouterr().err
