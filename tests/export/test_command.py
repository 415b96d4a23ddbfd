import json
import shutil
import sys
from importlib import metadata
from pathlib import Path

import numpy as np
import pytest

from jaxaudio import api
from jaxaudio.errors import UserError
from jaxaudio.export import rules, scoring
from tests.cli.commands import jaxaudio
from tests.cli.test_detector import record
from tests.export.comparing import assert_exports_what_predict_gives

STORED = Path(__file__).parents[1] / "stored"


@pytest.mark.slow
@pytest.mark.parametrize("options", [[], ["--seconds=30"]], ids=["a window", "several chunks"])
def test_a_detector_scores_its_best_events(options, tmp_path):
    record(tmp_path / "calls.wav", seed=9)
    run = STORED / "v4-detector"
    about, scores = assert_exports_what_predict_gives(
        run, tmp_path / "calls.wav", tmp_path, *options
    )
    model = api.load_run(run)
    assert json.loads(about["labels"]) == model.classes
    assert json.loads(about["thresholds"]) == model.thresholds.tolist()
    assert about["version"] == metadata.version("jaxaudio") and scores.max() > 0.05


def test_the_first_releases_run_is_exported_without_its_audio(tmp_path, capsys):
    run = shutil.copytree(STORED / "v1-default", tmp_path / "run")
    assert jaxaudio("export", run, "--networks=1", "--output", tmp_path / "a.onnx") == 0
    assert "of synthetic calls" in capsys.readouterr().out


@pytest.mark.parametrize(
    "run,option,message",
    [
        ("v1-default", "--detector", "has no detector"),
        ("v1-default", "--seconds=3", "is for a detector"),
        ("v4-detector", "--seconds=9999", "Set it between"),
        ("v4-detector", "--seconds=nan", "Set it between"),
    ],
)
def test_a_bad_option_is_refused(run, option, message, tmp_path, capsys):
    assert jaxaudio("export", STORED / run, option, "--output", tmp_path / "a.onnx") == 2
    assert message in capsys.readouterr().err and not [*tmp_path.iterdir()]


def test_no_file_is_replaced(tmp_path, capsys):
    (tmp_path / "a.onnx").write_text("mine")
    assert jaxaudio("export", STORED / "v1-default", "--output", tmp_path / "a.onnx") == 2
    assert (tmp_path / "a.onnx").read_text() == "mine"


def test_a_run_that_cannot_be_translated_is_refused_by_name(tmp_path, monkeypatch):
    monkeypatch.delitem(rules.RULES, "fft")
    with pytest.raises(
        UserError, match="front end warped and the model compact, since it uses fft"
    ):
        api.export(api.load_run(STORED / "v1-default", 1), tmp_path / "a.onnx")


def test_an_export_that_disagrees_with_its_run_is_not_written(tmp_path, monkeypatch):
    monkeypatch.setattr(scoring, "predicted", lambda model, waves: np.zeros((len(waves), 1)))
    with pytest.raises(UserError, match="differs from the run"):
        api.export(api.load_run(STORED / "v1-default", 1), tmp_path / "a.onnx")
    assert not [*tmp_path.iterdir()]


def test_without_the_extra_it_says_how_to_get_it(tmp_path, monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    monkeypatch.delitem(sys.modules, "jaxaudio.export.onnx_file", raising=False)
    assert jaxaudio("export", STORED / "v1-default", "--output", tmp_path / "a.onnx") == 2
    assert 'pip install ".[export]"' in capsys.readouterr().err
