import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxaudio.errors import UserError
from jaxaudio.frontends.basic import Mel
from jaxaudio.models.learned import Learned
from jaxaudio.run import config, networks

WAVE = jnp.asarray(np.random.default_rng(0).standard_normal(48_000), jnp.float32)


def test_a_second_at_48_khz_has_the_thesis_shape():
    assert Mel(48_000).apply({}, WAVE).shape == (188, 256, 1)


def test_standardized_mel_ignores_the_recording_level():
    loud, quiet = (Mel(48_000).apply({}, gain * WAVE) for gain in (1, 1e-6))
    np.testing.assert_allclose(loud, quiet, atol=1e-3)
    np.testing.assert_allclose([loud.mean(), loud.std()], [0, 1], atol=1e-3)


def test_silence_gives_zeros():
    np.testing.assert_array_equal(Mel(48_000).apply({}, 0 * WAVE), 0)


TESTED_ELSEWHERE = ("ear", "taps", "magnitudes", "pretrained")


def recipe(name, **options):
    keys = {"data.sample_rate": 16_000, "frontend.name": name}
    return config.load(
        "thesis_mel", keys | {f"frontend.{k}": value for k, value in options.items()}
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    "name", [n for n in networks.BUILT_IN["frontend"] if n not in TESTED_ELSEWHERE]
)
def test_each_front_end_pairs_with_the_network_and_has_a_finite_gradient_on_silence(name):
    fixed, shape, model = networks.stages(recipe(name), 8000, 3)
    assert networks.measure(model, shape).weights > 0
    assert isinstance(model, Learned) == (name == "adaptive") and fixed.sample_rate == 16_000
    module = networks.frontend(recipe(name))
    variables = module.init(jax.random.PRNGKey(0), WAVE[:8000]) if name == "adaptive" else {}

    def total(wave):
        features = module.apply(variables, wave)
        return (features**3).sum(), features

    waves = jnp.stack([WAVE[:8000], jnp.zeros(8000)])
    grads, features = jax.jit(jax.vmap(jax.grad(total, has_aux=True)))(waves)
    assert np.isfinite(grads).all() and np.isfinite(features).all() and grads[0].any()


@pytest.mark.parametrize("rate,samples", [(8000, 300), (44_100, 441_000), (384_000, 3840)])
@pytest.mark.parametrize("name", ["gabor_scattering", "mel_scattering"])
def test_scattering_follows_the_clip_and_the_sample_rate(name, rate, samples):
    shape, _ = networks.inspect_frontend(
        config.change(recipe(name), {"data.sample_rate": rate}), samples
    )
    assert 25 <= shape[0] <= 160 and 8 <= shape[1] <= 256 and shape[2] == 3


@pytest.mark.parametrize(
    "name,options,message",
    [
        ("stft", {"n_fft": "4096"}, "n_fft is 4096 samples, more than the clip's 4000"),
        ("adaptive", {"high_hz": "9000"}, "high_hz is 9000, above half the sample rate"),
        ("mel", {"n_fft": "128"}, "hop is 256, which leaves gaps between windows of 128"),
        ("gabor_scattering", {"stride": "999"}, "stride is 999, which leaves gaps"),
        ("cqt", {"low_hz": "0"}, "low_hz is 0"),
        ("pcen", {"low_hz": "8000"}, "low_hz is 8000"),
        ("gabor_scattering", {"window": "8192"}, "window is 8192 samples"),
        ("mel_scattering", {"second_window": "99"}, "second_window is 99 frames"),
        ("cqt", {"n_fft": "512"}, "no key config.frontend.n_fft"),
    ],
)
def test_a_bad_setting_is_named(name, options, message):
    with pytest.raises(UserError, match=message):
        networks.inspect_frontend(recipe(name, **options), 4000)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["cqt", "adaptive", "gabor_scattering"])
def test_memory_grows_no_faster_than_the_clip(name):
    module = networks.frontend(recipe(name, **({"learn": "false"} if name == "adaptive" else {})))

    def needed(samples):
        lowered = jax.jit(module.apply).lower({}, jax.ShapeDtypeStruct((samples,), jnp.float32))
        return lowered.compile().memory_analysis().temp_size_in_bytes

    assert needed(320_000) < 12 * needed(32_000)  # Lengths are rounded up to fast ones.


@pytest.mark.parametrize("rate", [8000, 22_050, 44_100, 384_000])
@pytest.mark.parametrize("per_octave", [12, 24])
def test_five_pools_keep_the_top_of_a_constant_q_image(rate, per_octave):
    settings = config.change(recipe("cqt", bins_per_octave=per_octave), {"data.sample_rate": rate})
    assert networks.inspect_frontend(settings, 4000)[0][1] % 32 == 0
