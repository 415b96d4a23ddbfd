import jax
import jax.numpy as jnp
import librosa
import numpy as np
import pytest

from jaxaudio.frontends.voice import VoiceMel
from jaxaudio.models.voice import VoiceNet
from jaxaudio.run import config, networks


@pytest.mark.parametrize(
    "size,convolutions,dense",
    [("large", 129_888, 1_278_337), ("small-two", 14_208, 79_969), ("small-one", 14_208, 39_489)],
)
def test_the_networks_have_the_published_numbers_of_weights(size, convolutions, dense):
    recipe = config.load("voice", {"model.size": size})
    _, shape, model = networks.stages(recipe, round(recipe.data.clip_seconds * 22_050), 2)
    assert shape == (115, 80, 1)
    assert networks.measure(model, shape).weights == convolutions + dense + 2 * 80


def test_the_front_end_matches_librosa_with_the_same_conventions():
    wave = np.random.default_rng(0).standard_normal(9000).astype(np.float32)
    filters = librosa.filters.mel(
        sr=22_050, n_fft=1024, n_mels=80, fmin=27.5, fmax=8000, htk=True, norm=1
    )
    magnitude = np.abs(
        librosa.stft(wave, n_fft=1024, hop_length=315, window=np.hanning, center=False)
    )
    found = jax.jit(VoiceMel(22_050).apply)({}, wave)
    np.testing.assert_allclose(found[..., 0], np.log(filters @ magnitude).T, atol=1e-3)


def test_band_statistics_stay_fixed_and_dropout_needs_a_key():
    x = jnp.asarray(
        np.random.default_rng(0).normal(np.arange(25)[:, None], 2, (4, 25, 25, 1)), jnp.float32
    )
    model = VoiceNet(2, "small-one")
    variables = jax.jit(model.init)(jax.random.PRNGKey(0), x)
    np.testing.assert_allclose(variables["params"]["bands"]["mean"], x.mean(axis=(0, 1)), atol=1e-5)
    grads = jax.jit(jax.grad(lambda v: model.apply(v, x).sum()))(variables)["params"]
    assert not np.any(jax.tree.leaves(grads["bands"])) and grads["block0"]["kernel"].any()
    plain, dropped = (
        jax.jit(model.apply)(variables, x, rngs=r)
        for r in (None, {"dropout": jax.random.PRNGKey(0)})
    )
    assert not plain[:, 0].any() and np.abs(plain - dropped).max() > 1e-3
