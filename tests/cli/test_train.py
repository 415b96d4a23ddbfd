"""The command as a user runs it."""

import json
import os
import shutil
import signal
import subprocess
import sys
import time

import filelock
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
import safetensors.numpy
import soundfile

from jaxaudio.models import ConvNet
from tests.cli.commands import digests, jaxaudio, process

SMALL = ["--config=thesis_raw", "--config.num_seeds=2", "--config.model.depth=2"]
SMALL += ["--config.train.learning_rate=0.003"]


@pytest.fixture(scope="module")
def tones(tmp_path_factory, write_tones):
    return write_tones(tmp_path_factory.mktemp("tones"))


@pytest.fixture(scope="module")
def finished(tmp_path_factory, tones):
    workdir = tmp_path_factory.mktemp("run")
    assert jaxaudio("train", tones, *SMALL, "--workdir", workdir) == 0
    return workdir


@pytest.mark.learns
def test_the_tables_have_the_promised_columns_and_each_clip_once_per_seed(finished):
    results = pd.read_csv(finished / "results.csv")
    assert list(results) == ["seed", "fold", "accuracy", "macro_f1", "train_seconds"]
    assert len(results) == 2 * 5 and (results.accuracy == 1).all()
    predictions = pd.read_csv(finished / "predictions.csv")
    assert list(predictions)[:5] == ["seed", "fold", "path", "label", "predicted"]
    assert predictions.path.value_counts().tolist() == [2] * 20


def test_the_stored_weights_give_the_stored_predictions(finished, tones):
    params = {}
    for name, array in safetensors.numpy.load_file(
        finished / "weights/seed1-fold3.safetensors"
    ).items():
        params.setdefault(name.split("/")[0], {})[name.split("/")[1]] = jnp.asarray(array)
    rows = pd.read_csv(finished / "predictions.csv").query("seed == 1 and fold == 3")
    waves = np.stack([soundfile.read(tones / path, dtype="float32")[0] for path in rows.path])
    logits = np.array(ConvNet(2, depth=2).apply({"params": params}, jnp.asarray(waves[..., None])))
    rule = pd.read_csv(finished / "decisions.csv").query("seed == 1 and fold == 3")
    odds = np.exp(rule.scale.to_numpy() * logits + rule.bias.to_numpy())
    assert np.array(["high", "low"])[odds.argmax(1)].tolist() == rows.predicted.tolist()
    np.testing.assert_allclose(odds.max(1) / odds.sum(1), rows.confidence, atol=1e-5)


@pytest.mark.learns
def test_the_same_command_again_changes_nothing(finished, tones, capsys):
    before = digests(finished)
    assert jaxaudio("train", tones, *SMALL, "--workdir", finished) == 0
    assert digests(finished) == before
    assert "Accuracy: 1.000" in capsys.readouterr().out


def test_another_config_or_other_data_is_refused(finished, tones, tmp_path, capsys):
    before = digests(finished)
    assert jaxaudio("train", tones, *SMALL, "--config.train.epochs=9", "--workdir", finished) == 2
    assert "train.epochs was 50, not 9" in capsys.readouterr().err
    other = shutil.copytree(tones, tmp_path / "other")
    (other / "low/0.wav").rename(other / "high/moved.wav")
    assert jaxaudio("train", other, *SMALL, "--workdir", finished) == 2
    assert "other data" in capsys.readouterr().err
    assert digests(finished) == before


def test_a_folder_in_use_or_with_other_results_is_refused(finished, tones, tmp_path, capsys):
    with filelock.FileLock(finished / ".lock"):
        assert jaxaudio("train", tones, *SMALL, "--workdir", finished) == 2
    assert "in use" in capsys.readouterr().err
    (tmp_path / "results.csv").write_text("mine")
    assert jaxaudio("train", tones, *SMALL, "--workdir", tmp_path) == 2
    assert [file.read_text() for file in tmp_path.iterdir()] == ["mine"]


@pytest.mark.slow
def test_a_killed_and_an_interrupted_run_resume_to_the_same_bits(finished, tones, tmp_path):
    args = "train", tones, *SMALL, "--workdir", tmp_path
    for how, status, fold in [(signal.SIGKILL, -9, 1), (signal.SIGINT, 130, 4)]:
        running = process(*args)
        while running.poll() is None and not list(tmp_path.glob(f"progress/seed?-fold{fold}*")):
            time.sleep(0.001)
        running.send_signal(how)
        assert "Traceback" not in running.communicate()[1]
        assert running.returncode == status
        assert jaxaudio("report", tmp_path) == 2  # Not finished.
    assert jaxaudio(*args) == 0
    for pattern in ("*.safetensors", "predictions.csv", "history.csv"):
        assert digests(tmp_path, pattern) == digests(finished, pattern)


@pytest.mark.slow
@pytest.mark.learns
def test_without_any_kernel_it_says_so_once_and_trains(tones, tmp_path):
    seed = f"--config.first_seed={2 * int(os.environ.get('JAXAUDIO_TEST_SEED', 0))}"
    script = "from jaxaudio.kernels import targets; targets.BY_PLATFORM.clear()\n"
    script += "from jaxaudio.cli import main; main.run()"
    command = [sys.executable, "-c", script, "train", tones, *SMALL, seed, "--workdir", tmp_path]
    env = os.environ | {"CXX": "no-such-compiler"}
    done = subprocess.run(command, env=env, capture_output=True, text=True, check=True)
    out = done.stdout
    assert done.stderr.count("The fast kernel cannot be used") == 1
    assert "Accuracy: 1.000" in out
    assert json.loads((tmp_path / "run.json").read_text())["kernel"] == "matmul"


@pytest.mark.slow
@pytest.mark.learns
def test_divergence_is_reported_and_not_scored(tones, tmp_path, capsys):
    wild = "--config.train.learning_rate=100", "--config.train.epochs=2"
    assert jaxaudio("train", tones, *SMALL, *wild, "--workdir", tmp_path) == 1
    out = capsys.readouterr().out
    assert "10 of 10 networks diverged" in out and "Accuracy" not in out
    assert pd.read_csv(tmp_path / "results.csv").accuracy.isna().all()


@pytest.mark.slow
@pytest.mark.learns
def test_a_model_of_the_users_own_trains(tones, tmp_path, capsys):
    (tmp_path / "my_net.py").write_text(
        "import flax.linen as nn, jax.numpy as jnp\n"
        "class Roughness(nn.Module):\n"
        "    num_classes: int\n"
        "    @nn.compact\n"
        "    def __call__(self, x):\n"
        "        return nn.Dense(self.num_classes)(jnp.log(jnp.diff(x, axis=1).var(axis=1)))\n"
    )
    (tmp_path / "mine.py").write_text(
        "from jaxaudio.configs import thesis_raw\n"
        "def get_config():\n"
        "    config = thesis_raw.get_config()\n"
        "    config.model = {'name': 'my_net:Roughness'}\n"
        "    config.train.learning_rate = 0.3\n"
        "    return config\n"
    )
    assert jaxaudio("train", tones, "--config", tmp_path / "mine.py", "--workdir", tmp_path) == 0
    assert "Accuracy: 1.000" in capsys.readouterr().out


@pytest.mark.slow
def test_a_mistake_ends_with_one_line_and_writes_nothing(tmp_path):
    running = process("train", tmp_path / "absent", "--workdir", tmp_path / "run")
    (line,) = running.communicate()[1].splitlines()
    assert running.returncode == 2 and "absent does not exist" in line
    assert not list(tmp_path.iterdir())


def test_help_imports_nothing_heavy():
    out, imports = process("train", "--help", PYTHONPROFILEIMPORTTIME="1").communicate()
    assert "--workdir" in out and "absl" in imports and "numpy" not in imports


@pytest.mark.slow
@pytest.mark.learns
def test_the_synthetic_calls_need_training(tmp_path):
    scores = []
    for rate, epochs in [(0, 1), (0.02, 30)]:
        keys = {"num_seeds": 1, "data.num_folds": 2, "model.filters": 8, "model.width": 32}
        keys |= {
            "ear.file": "",
            "detector.ear": "",
            "train.epochs": epochs,
            "train.learning_rate": rate,
        }
        options = [f"--config.{key}={value}" for key, value in keys.items()]
        jaxaudio("train", "synthetic-calls", *options, "--workdir", tmp_path / str(rate))
        scores.append(pd.read_csv(tmp_path / str(rate) / "results.csv").accuracy.mean())
    assert scores[0] < 0.3 and scores[1] > 0.5  # Guessing scores 0.17.


@pytest.mark.slow
@pytest.mark.learns
def test_real_labels_are_learned_and_shuffled_ones_are_not(real_data, tmp_path):
    clips = pd.read_csv(real_data / "bengalese-finch/clips.csv")[::3]
    clips["path"] = [real_data / "bengalese-finch" / path for path in clips.path]
    shuffled = clips.assign(label=np.random.default_rng(0).permutation(clips.label))
    scores = []
    for name, table in [("real", clips), ("shuffled", shuffled)]:
        table.to_csv(tmp_path / f"{name}.csv", index=False)
        options = "--config=thesis_raw", "--config.num_seeds=1", "--config.model.depth=5"
        jaxaudio("train", tmp_path / f"{name}.csv", *options, "--workdir", tmp_path / name)
        scores.append(pd.read_csv(tmp_path / name / "results.csv").accuracy.mean())
    assert scores[0] > 0.7
    assert scores[1] == pytest.approx(1 / 9, abs=0.055)  # Three standard errors of 300 clips.


@pytest.mark.slow
@pytest.mark.learns
def test_mel_trains_with_copies_and_fresh_augmentation_together(tones, tmp_path, capsys):
    keys = {"num_seeds": 1, "data.num_folds": 2, "train.epochs": 15, "model.depth": 2}
    keys |= {"frontend.n_fft": 64, "frontend.hop": 32, "frontend.bands": 16}
    keys |= {"augment.expand": "snr", "augment.online": "time,pitch"}
    options = [f"--config.{key}={value}" for key, value in keys.items()]
    assert jaxaudio("train", tones, "--config=thesis_mel", *options, "--workdir", tmp_path) == 0
    assert "Accuracy: 1.000" in capsys.readouterr().out


@pytest.mark.slow
def test_training_compiles_once_for_all_seeds_and_folds_and_then_not_at_all(tones, tmp_path):
    def log(name):
        env = {"JAX_LOG_COMPILES": "1", "JAX_COMPILATION_CACHE_DIR": ""}
        env |= {"JAXAUDIO_CACHE": str(tmp_path / "cache")}
        return process("train", tones, *SMALL, "--workdir", tmp_path / name, **env).communicate()[1]

    first, second = log("first"), log("second")
    hit, compiled = "cache hit for 'jit_mapped'", "Finished XLA compilation of jit(mapped)"
    assert first.count(compiled) == 2 > first.count(hit)  # One to begin, and one to train.
    assert second.count(hit) == 2
