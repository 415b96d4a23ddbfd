import os
import pkgutil

import numpy as np
import pandas as pd
import pytest
import soundfile

from jaxaudio import configs
from jaxaudio.run import config
from tests import stand_ins
from tests.cli.commands import jaxaudio
from tests.cli.test_music import tune, write
from tests.export.comparing import assert_exports_what_predict_gives

RECIPES = {found.name: config.load(found.name) for found in pkgutil.iter_modules(configs.__path__)}
AUTOENCODERS = [name for name, recipe in RECIPES.items() if recipe.model.name == "complex"]
SMALLEST = ["--config.num_seeds=1", "--config.train.epochs=1"]
SMALLEST += ["--config.detector.scenes=32", "--config.detector.updates=20"]
# One of each kind goes through the other commands too. `tests/cli` has a detector do so.
THOROUGH = ("thesis_raw", "scratch", "quick", "birdnet")
EXPORTED = ("default", "quick", "raw", "thesis_raw", "thesis_mel")
pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def marked(tmp_path_factory):
    """Recordings with a table of intervals, for a recipe that cuts windows."""
    folder, rng = tmp_path_factory.mktemp("marked"), np.random.default_rng(0)
    for i in range(4):
        wave = rng.normal(0, 0.03, 24_000)
        wave[8000:16_000] += 0.3 * np.sin(np.arange(8000))
        soundfile.write(folder / f"{i}.wav", wave, 8000)
    rows = [f"{i}.wav,voice,1,2" for i in range(4)]
    (folder / "clips.csv").write_text("\n".join(["path,label,start_s,end_s", *rows]))
    return folder


@pytest.mark.parametrize("name", [name for name in RECIPES if name not in AUTOENCODERS])
def test_every_classifier_goes_through_every_command(name, tones, marked, hub, tmp_path, capsys):
    recipe, run = RECIPES[name], tmp_path / "run"
    data = marked if recipe.data.hop_seconds else tones
    recording, options = next(data.rglob("*.wav")), [*SMALLEST, "--config.data.num_folds=2"]
    frontend = recipe.frontend
    if frontend.get("file") == "":  # The user brings the network.
        samples = round(frontend.rate * frontend.seconds)
        file = stand_ins.write_tflite(tmp_path / "own.tflite", samples, frontend.output)
        options.append(f"--config.frontend.file={file}")

    assert jaxaudio("train", data, "--config", name, *options, "--workdir", run) == 0
    assert pd.read_csv(run / "results.csv").accuracy.between(0, 1).all()
    assert jaxaudio("report", run) == 0
    assert jaxaudio("predict", run, recording, "--output", tmp_path / "a.csv") == 0
    assert pd.read_csv(tmp_path / "a.csv").score.between(0, 1).all()
    if name in EXPORTED:
        assert_exports_what_predict_gives(run, recording, tmp_path)
    elif frontend.name == "pretrained":
        assert jaxaudio("export", run, "--output", tmp_path / "a.onnx") == 2
        assert "BirdNET, cannot be exported" in capsys.readouterr().err
    if name not in THOROUGH and not os.environ.get("JAXAUDIO_ALL_CELLS"):
        return
    assert jaxaudio("evaluate", run, data) == 0
    assert jaxaudio("saliency", run, recording, "--output", tmp_path / "a.html") == 0
    if frontend.name == "pretrained":
        assert jaxaudio("invariance", run) == 2 and "outside JAX" in capsys.readouterr().err
    else:
        assert jaxaudio("invariance", run) == 0 and (run / "invariance/report.html").exists()


@pytest.mark.parametrize("name", AUTOENCODERS)
def test_every_autoencoder_goes_through_every_command(name, tmp_path, capsys):
    pairs, run = RECIPES[name].model.pairs, tmp_path / "run"
    piece = write(tmp_path / "a.wav", np.vstack([tune(0), tune(0)]))
    data = "digits" if pairs == "image" else piece
    assert jaxaudio("train", data, "--config", name, *SMALLEST, "--workdir", run) == 0
    assert np.isfinite(pd.read_csv(run / "results.csv").loss).all()
    assert jaxaudio("report", run) == 0
    for command in (["align", piece, piece], ["repeats", piece]):
        status = jaxaudio(*command, "--run", run, "--output", tmp_path / f"{command[0]}.csv")
        if pairs == "constant_q":
            assert status == 0
        else:
            assert status == 2 and "not trained on constant-Q" in capsys.readouterr().err
    assert jaxaudio("predict", run, piece, "--output", tmp_path / "b.csv") == 2
    assert "holds an autoencoder" in capsys.readouterr().err
