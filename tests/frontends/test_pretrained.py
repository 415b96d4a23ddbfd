"""A small network from the hub: the encoder of Whisper tiny (MIT), which takes a spectrogram."""

import jax
import jax.numpy as jnp
import joblib
import numpy as np
import onnxruntime
import pytest
import soxr

from jaxaudio import parallel
from jaxaudio.dsp import spectral
from jaxaudio.errors import UserError
from jaxaudio.frontends import pretrained
from jaxaudio.run import config, networks
from tests import stand_ins

FILE = "hf://Xenova/whisper-tiny/onnx/encoder_model_quantized.onnx"
KEYS = dict(rate=16_000, seconds=30.0, output="last_hidden_state", prepare=f"{__name__}:log_mel")


def log_mel(wave):
    power = spectral.mel_spectrogram(
        jnp.asarray(wave), sample_rate=16_000, n_fft=400, hop=160, bands=80
    )
    return spectral.power_to_db(power[:-1]).T / 40 + 1


@pytest.fixture(scope="module")
def path():
    try:
        return pretrained.locate(FILE)
    except UserError as error:
        pytest.skip(str(error))


def test_embeddings_are_the_networks_own_at_its_own_rate(path):
    wave = np.random.default_rng(0).standard_normal(8000).astype(np.float32)
    got = networks.featurizer(pretrained.Pretrained(8000, FILE, **KEYS))(wave[None])[0]
    given = log_mel(np.pad(soxr.resample(wave, 8000, 16_000), (0, 29 * 16_000)))
    (want,) = onnxruntime.InferenceSession(path).run(
        [KEYS["output"]], {"input_features": np.array(given)[None]}
    )
    np.testing.assert_allclose(got[0, :, 0], want[0].mean(axis=0), atol=0.02)  # It has eight bits.


def test_it_is_never_called_back_from_a_program_where_it_could_deadlock():
    with pytest.raises(UserError, match="runs outside JAX"):
        jax.jit(pretrained.Pretrained(8000).apply)({}, jnp.zeros(9))


def test_a_wrong_output_names_the_right_ones(path):
    with pytest.raises(UserError, match="its outputs are last_hidden_state"):
        pretrained.Pretrained(8000, str(path.parent)).apply({}, jnp.zeros(9))


@pytest.mark.parametrize("suffix", ["onnx", "tflite", "txt"])
def test_a_file_that_is_no_network_is_named(tmp_path, suffix):
    (file := tmp_path / f"a.{suffix}").write_text("no")
    with pytest.raises(UserError, match=f"a.{suffix}"):
        pretrained.Pretrained(8000, str(file)).apply({}, jnp.zeros(9))


def test_the_real_hubs_file_is_found_again_by_its_pinned_name(path):
    assert "whisper-tiny@" in (pinned := pretrained.pinned(FILE))
    assert pretrained.downloaded(pinned) == path


@pytest.mark.parametrize("name", ["pretrained", "birdnet"])
def test_perch_hears_each_window_as_its_makers_scale_it_and_birdnet_as_it_is(tmp_path, name):
    own = config.load(name).frontend
    samples = round(own.rate * own.seconds)
    file = stand_ins.write_tflite(tmp_path / "a.tflite", samples, own.output)
    recipe = config.load(name, {"frontend.file": str(file), "data.sample_rate": own.rate})
    wave = (0.3 + np.linspace(0, 0.1, samples) * np.sin(np.arange(samples))).astype("f")
    centred = wave - wave.mean()
    heard = 0.25 * centred / np.abs(centred).max() if name == "pretrained" else wave
    got = networks.featurizer(networks.frontend(recipe))(wave[None])
    np.testing.assert_allclose(got[0, 0, :, 0], stand_ins.by_hand(heard), rtol=2e-3)


def test_a_network_is_not_opened_again_for_each_recording(tmp_path, monkeypatch):
    opened, original = [], pretrained._onnx
    monkeypatch.setattr(pretrained, "_onnx", lambda *args: opened.append(args) or original(*args))
    file = stand_ins.write_onnx(tmp_path / "a.onnx", 800)
    embed = networks.featurizer(pretrained.Pretrained(8000, str(file), 8000, 0.1))
    for _ in range(2 * joblib.cpu_count()):  # Each recording has new threads.
        list(parallel.each(embed, np.ones((8, 1, 800), "f")))
    assert len(opened) <= joblib.cpu_count()
