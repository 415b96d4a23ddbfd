import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxaudio.augment import waveform

KEY = jax.random.PRNGKey(0)
TONE = jnp.sin(jnp.arange(20_000) * 0.3)


def bound(name, low, high, **options):
    return functools.partial(
        getattr(waveform, name), low=low, high=high, sample_rate=8000, **options
    )


@pytest.mark.parametrize("name", ["time", "pitch", "uniform", "gaussian", "snr"])
def test_each_is_keyed_vmappable_and_finite_on_silence(name):
    keys, waves = jax.random.split(KEY, 2)[jnp.array([0, 0, 1, 1])], jnp.stack([TONE[:999]] * 4)
    a, again, b, silent = jax.jit(jax.vmap(bound(name, 0.5, 2.0)))(keys, waves.at[3].set(0))
    np.testing.assert_allclose(a, again, atol=1e-5)
    assert np.abs(a - b).max() > 0.1
    assert np.isfinite(silent).all() and (name in ("uniform", "gaussian") or not silent.any())


def test_noise_has_its_distribution_in_its_unit():
    uniform = bound("uniform", 2.0, 2.0, unit=0.01)(KEY, TONE) - TONE
    np.testing.assert_allclose(np.quantile(uniform, [0, 0.5, 1]), [0, 0.01, 0.02], atol=3e-4)
    gaussian = bound("gaussian", 2.0, 2.0, unit=0.01)(KEY, TONE) - TONE
    np.testing.assert_allclose([gaussian.mean(), gaussian.std()], [0, 0.02], atol=5e-4)


def test_the_ratio_is_to_the_sound_not_to_its_padding_or_offset():
    wave = jnp.pad(TONE + 3, (0, 60_000))
    noise = bound("snr", 12.0, 12.0)(KEY, wave) - wave
    assert 10 * np.log10(0.5 / noise.var()) == pytest.approx(12, abs=0.1)


def test_the_window_is_the_thesis_at_its_rates():
    assert [waveform.window(rate) for rate in (48_000, 32_000, 8000)] == [2048, 2048, 512]
