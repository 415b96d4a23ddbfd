"""The built-in ear: as a front end, in `quick` and `default`, and pre-trained again."""

import shutil

import numpy as np
import pandas as pd
import pytest
import soundfile

from jaxaudio import api
from jaxaudio.errors import UserError
from jaxaudio.frontends import ear
from jaxaudio.run import networks
from jaxaudio.storage import files
from jaxaudio.studies import Cell, Study
from tests.cli.commands import digests, jaxaudio
from tests.data.encoding import write

SAMPLES = 8192


def call(kind, seed):
    """A sweep up, the same sweep down, or a trill: all in one band, at any time and level."""
    rng, t = np.random.default_rng(seed), np.linspace(0, 1, SAMPLES // 3)
    cycles = {"up": 0.1 + 0.1 * t, "down": 0.2 - 0.1 * t, "trill": 0.15 + 0.05 * np.sin(40 * t)}
    sound = np.sin(2 * np.pi * np.cumsum(cycles[kind] * rng.uniform(0.9, 1.1))) * np.hanning(len(t))
    wave = rng.uniform(0.003, 0.03) * rng.standard_normal(SAMPLES)
    wave[rng.integers(SAMPLES // 2) :][: len(t)] += rng.uniform(0.2, 0.8) * sound
    return wave.astype("f")


def write_calls(folder, seeds, rate):
    for place, kind in enumerate(["up", "down", "trill"]):
        for seed in seeds:
            write(folder / f"{kind}/{seed}.wav", call(kind, 3 * seed + place), rate)
    return folder


def test_the_shipped_weights_never_change_and_are_small():
    assert {name: files.digest(path)[:16] for name, path in ear.SHIPPED.items()} == {
        "ear1": "9e17058573fd43a8",
        "ear2": "4e1ecc79c03a389a",
    }
    assert sum(path.stat().st_size for path in ear.SHIPPED.values()) < 10_000_000


def test_it_hears_the_same_at_any_gain_and_any_rate():
    wave = call("up", 0)
    whale, bat = (
        networks.featurizer(ear.Ear(rate, 64, high_hz=rate / 2)) for rate in (64_000, 384_000)
    )
    np.testing.assert_allclose(whale(wave[None]), bat(-0.01 * wave[None]), atol=2e-3)
    assert np.isfinite(whale(0 * wave[None])).all()


@pytest.mark.learns
@pytest.mark.parametrize("rate", [2000, 384_000])
def test_quick_learns_from_two_clips_a_class_what_holds_on_other_recordings(rate, tmp_path):
    model = api.train(write_calls(tmp_path / "few", range(2), rate), tmp_path / "run", "quick")
    found = api.evaluate(model, write_calls(tmp_path / "new", range(2, 12), rate))
    assert found.predictions.counted.all() and found.accuracy.mean > 0.85


def test_cells_that_are_solved_together_keep_their_own_numbers(tmp_path):
    data = write_calls(tmp_path / "calls", range(4), 2000)
    for seed in range(100, 108):
        write(data / f"up/{seed}.wav", call("up", seed), 2000)
    cells = [Cell(str(balance), {"train.balance": balance}) for balance in (0.0, 1.0)]
    found, _ = api.study(Study("?", cells), data, tmp_path / "study", "quick", {"num_seeds": 1})
    assert found.results.groupby("arm").validation_loss.mean().nunique() == 2


def test_embed_needs_no_run_and_gives_each_moment_once(tmp_path):
    wave = np.concatenate([call("up", 0), call("down", 1), call("up", 2), np.zeros(999, "f")])
    file, each = write(tmp_path / "a.wav", wave, 8000), {"data.clip_seconds": SAMPLES / 8000}
    up, down, again, _ = api.embed(file, overrides=each).to_numpy()
    assert np.linalg.norm(up - again) < np.linalg.norm(up - down)

    frames = api.embed(file, per_frame=True, overrides=each).reset_index()
    assert frames.start_s.is_monotonic_increasing and frames.start_s[0] == 0
    assert (frames.start_s[1:].to_numpy() <= frames.end_s[:-1].to_numpy() + 1e-9).all()
    assert frames.end_s.iloc[-1] == len(wave) / 8000 and len(frames) == 3 * 16 + 2
    with pytest.raises(UserError, match="some recordings"):
        api.embed()


def test_a_run_keeps_to_the_weights_that_it_was_trained_on(tmp_path):
    data, own = write_calls(tmp_path / "few", range(2), 2000), tmp_path / "mine.safetensors"
    shutil.copy(ear.SHIPPED["ear1"], own)
    before = api.predict(
        api.train(data, tmp_path / "run", "quick", {"frontend.file": str(own)}), data
    )
    own.rename(tmp_path / "run" / own.name)
    pd.testing.assert_frame_equal(api.predict(api.load_run(tmp_path / "run"), data), before)
    arrays = files.read_arrays(ear.SHIPPED["ear1"])
    files.write_arrays(tmp_path / "run" / own.name, {name: 2 * x for name, x in arrays.items()})
    with pytest.raises(UserError, match="is not the ear that"):
        api.load_run(tmp_path / "run")


@pytest.mark.parametrize(
    "option,message",
    [
        ("frontend.file=ear99", "There is no ear 'ear99'. Use ear1"),
        (f"frontend.file={__file__}", "damaged or not jaxaudio's"),
        ("model.name=compact", "needs config.model.name=linear"),
        ("frontend.high_hz=5000", "above half the sample rate"),
    ],
)
def test_a_slip_is_refused_before_a_folder_is_made(option, message, tmp_path, capsys):
    data, run = write_calls(tmp_path / "few", range(2), 2000), tmp_path / "run"
    assert jaxaudio("train", data, "--config=quick", f"--config.{option}", "--workdir", run) == 2
    assert message in capsys.readouterr().err and not run.exists()


@pytest.mark.slow
@pytest.mark.learns
def test_default_trusts_the_ear_where_its_network_has_learned_nothing(tmp_path):
    data = write_calls(tmp_path / "calls", range(10), 2000)
    frozen = {"num_seeds": 1, "train.epochs": 1, "train.learning_rate": 0.0, "detector.ear": ""}
    model = api.train(data, tmp_path / "run", overrides=frozen)
    assert model.run.results.accuracy.mean() > 0.9
    soundfile.write(tmp_path / "a.wav", call("trill", 99), 2000)
    assert api.predict(model, tmp_path / "a.wav").label.tolist() == ["trill"]


@pytest.mark.slow
def test_pretraining_writes_an_ear_that_quick_can_use(tmp_path, capsys):
    command = "pretrain", "--families=1", "--workdir", tmp_path / "ear"
    assert jaxaudio(*command, "--updates=2") == 0
    assert np.isfinite(pd.read_csv(tmp_path / "ear/history.csv").loss).all()
    before = digests(tmp_path / "ear")
    assert jaxaudio(*command, "--updates=2") == 0 and jaxaudio(*command, "--updates=3") == 2
    assert "updates was 2, not 3" in capsys.readouterr().err and digests(tmp_path / "ear") == before
    own = {"frontend.file": str(tmp_path / "ear/ear.safetensors")}
    model = api.train(write_calls(tmp_path / "few", range(2), 2000), tmp_path / "run", "quick", own)
    assert model.run.manifest["ears"] == {
        "frontend.file": files.digest(tmp_path / "ear/ear.safetensors")
    }
