import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxaudio.augment import image, mixing, waveform
from jaxaudio.frontends.voice import VoiceMel

KEYS = jax.random.split(jax.random.PRNGKey(0), 200)
X = jnp.asarray(np.random.default_rng(0).standard_normal((40, 20, 2)), jnp.float32)
T = np.arange(8000, dtype=np.float32) / 8000


def draws(function, x, low, high=None, **options):
    amounts = {"low": float(low), "high": float(low if high is None else high)}
    bound = functools.partial(function, sample_rate=8000, **amounts, **options)
    return np.asarray(jax.jit(jax.vmap(lambda key: bound(key, x)))(KEYS))


def test_a_crop_plays_at_its_speed_and_finds_the_one_call_in_a_long_clip():
    x = jnp.zeros((400, 1, 2)).at[300:310, 0, 0].set(5).at[:, 0, 1].set(jnp.arange(400))
    crops = draws(image.crop, x, 1.5, frames=32)[:, :, 0]
    assert np.median(np.diff(crops[..., 1])) == pytest.approx(1.5, abs=1e-3)
    assert (crops[..., 0].max(axis=1) == 5).mean() > 0.9 and crops[:, 0, 1].std() > 3


def test_an_excerpt_is_a_stretch_with_the_call_in_it():
    wave = jnp.zeros(20_000).at[15_000:15_300].set(jnp.sin(jnp.arange(300.0)))
    excerpts = draws(waveform.excerpt, wave, 4000)
    assert excerpts.shape == (200, 4000)
    assert np.isclose((excerpts**2).sum(axis=1), (wave**2).sum()).mean() > 0.9


def test_a_stretch_keeps_the_middle_frame_and_mirrors_what_it_lacks():
    ramp = jnp.arange(9.0).reshape(9, 1, 1)
    stretched = draws(image.stretch, ramp, 1.5)[0].ravel()
    np.testing.assert_allclose(stretched, [2, 0.5, 1, 2.5, 4, 5.5, 7, 7.5, 6], atol=1e-5)


def test_scaling_the_mels_moves_a_tone_to_the_band_of_the_higher_tone():
    low, high = (
        VoiceMel(8000, high_hz=4000.0).apply({}, jnp.sin(hz * 2 * np.pi * T)) for hz in (900, 1170)
    )
    scaled = draws(image.scale_mels, low, 1.3, low_hz=27.5, high_hz=4000.0)[0]
    assert scaled[5].argmax() == high[5].argmax() > low[5].argmax() + 5


def test_a_bump_is_one_gaussian_of_the_amounts_height():
    added = (draws(image.bump, jnp.zeros((1, 200, 2)), 2))[:, 0]
    assert np.allclose(added[..., 0].max(axis=1), 2, atol=0.01) and not added[..., 1].any()
    assert np.ptp(added[..., 0].argmax(axis=1)) > 180 and (added[..., 0] < 0.1).mean() > 0.4


def test_a_whole_shift_of_bands_is_a_roll():
    np.testing.assert_allclose(draws(image.shift_bands, X, 2)[0][:, 2:], X[:, :-2], atol=1e-6)


def test_equalizing_adds_one_smooth_curve_to_the_levels_only():
    added = draws(image.equalize, X, -1, 1)[0] - X
    assert np.abs(added[..., 1]).max() == 0 and added[..., 0].std(axis=0).max() < 1e-6 < added.std()
    np.testing.assert_array_equal(draws(image.floor, X, 0.5)[0], np.maximum(X, 0.5))


@pytest.mark.parametrize("function,axis", [(image.mask_time, 1), (image.mask_bands, 2)])
def test_a_mask_is_one_run_of_at_most_its_share(function, axis):
    hidden = (draws(function, X, 0.25) == 0).all(axis=(3 - axis, 3))
    assert hidden.mean(axis=1).max() == 0.25 and np.abs(np.diff(1 * hidden)).sum(axis=1).max() == 2
    assert hidden.any(axis=0).all()


def test_gain_shift_and_speed_do_as_they_say():
    tone = jnp.sin(2 * np.pi * 400 * T)
    np.testing.assert_allclose(draws(waveform.gain, tone, -20)[0], tone / 10, atol=1e-6)
    np.testing.assert_array_equal(draws(waveform.shift, jnp.asarray(T), 0.25)[0], np.roll(T, 2000))
    assert np.abs(np.fft.rfft(draws(waveform.speed, tone, 1.25)[0])).argmax() == 500


def test_background_sound_is_as_much_weaker_as_asked():
    tone, hum = jnp.sin(2 * np.pi * 400 * T + 1), 7 * np.sin(2 * np.pi * 50 * T + 1)
    added = draws(waveform.background, tone, 20, sounds=hum[None])[0] - tone
    assert added.std() / tone.std() == pytest.approx(0.1, rel=1e-3)


def test_between_class_mixing_gives_the_share_however_loud_each_was():
    quiet, loud = (level * jnp.sin(2 * np.pi * hz * T + 1) for level, hz in [(0.01, 400), (1, 900)])
    mixed, share = mixing.between(KEYS[0], quiet, loud, low=0.75, high=0.75, sample_rate=8000)
    spectrum = np.abs(np.fft.rfft(mixed))
    assert share == 0.75 and spectrum[400] / spectrum[900] == pytest.approx(3, rel=1e-3)
