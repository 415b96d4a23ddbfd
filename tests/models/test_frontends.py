import jax.numpy as jnp
import numpy as np

from jaxaudio.models.frontends import Mel

WAVE = jnp.asarray(np.random.default_rng(0).standard_normal(48_000), jnp.float32)


def test_a_second_at_48_khz_has_the_thesis_shape():
    assert Mel(48_000).apply({}, WAVE).shape == (188, 256, 1)


def test_standardized_mel_ignores_the_recording_level():
    loud, quiet = (Mel(48_000).apply({}, gain * WAVE) for gain in (1, 1e-6))
    np.testing.assert_allclose(loud, quiet, atol=1e-3)
    np.testing.assert_allclose([loud.mean(), loud.std()], [0, 1], atol=1e-3)


def test_silence_gives_zeros():
    np.testing.assert_array_equal(Mel(48_000).apply({}, 0 * WAVE), 0)
