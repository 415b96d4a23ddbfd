import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

from jaxaudio import synthesis
from jaxaudio.synthesis import species, voice

KEYS = jax.random.split(jax.random.PRNGKey(0), 48)
SAMPLES = 8192


@jax.jit
@jax.vmap
def songs(key):
    return synthesis.sing(key, synthesis.imagine(jax.random.fold_in(key, 1)), SAMPLES)


def test_there_is_sound_in_the_stated_calls_and_none_outside_them():
    waves, (starts, stops) = jax.device_get(songs(KEYS))
    t, slack = np.arange(SAMPLES)[:, None, None], 17  # A performance has a point every 16 samples.
    is_near = ((starts - slack <= t) & (t <= stops + slack) & (stops > starts)).any(axis=2).T
    assert np.isfinite(waves).all() and not waves[~is_near].any() and (~is_near).any()
    assert (np.abs(waves).max(axis=1) > 0.5).all()


def test_a_song_depends_on_its_own_key_alone():
    np.testing.assert_array_equal(songs(KEYS[::-1])[0][::-1], songs(KEYS)[0])


@pytest.mark.parametrize("cycles,ratio", [(0.004, 0.98), (0.05, 0.5), (0.3, 0.1)])
def test_the_closed_form_is_the_sum_of_the_harmonics_that_fit(cycles, ratio):
    phase = cycles * np.arange(500)
    want = sum(ratio**k * np.sin(2 * np.pi * (k + 1) * phase) for k in range(int(0.47 / cycles)))
    got = voice._harmonics(jnp.asarray(phase), jnp.full(500, cycles), jnp.asarray(ratio))
    np.testing.assert_allclose(got, want, atol=2e-3 * np.abs(want).max())


def test_an_animal_is_nearer_its_species_than_a_relative_is_and_all_traits_stay_normal():
    keys = jax.random.split(jax.random.PRNGKey(0), (3, 2000))
    kinds = jax.vmap(synthesis.imagine)(keys[0])
    animals = jax.vmap(synthesis.individual)(keys[1], kinds).traits
    relatives = jax.vmap(synthesis.relative)(keys[2], kinds).traits
    assert ((animals - kinds.traits) ** 2).mean() < ((relatives - kinds.traits) ** 2).mean() < 1
    assert (relatives == kinds.traits).mean() == pytest.approx(0.65, abs=0.02)
    assert stats.kstest(np.ravel(animals), "norm").pvalue > 1e-3
    assert kinds.traits.shape[1] == sum(trait.size for trait in species.TRAITS.values())


@pytest.mark.slow
def test_a_scene_is_loudest_where_its_loud_animal_calls():
    @jax.jit
    @jax.vmap
    def scene(key):
        animals = jax.vmap(synthesis.imagine)(jax.random.split(key))
        return synthesis.scene(key, animals, jnp.array([0.0, -40.0]), 4 * SAMPLES)

    waves, (starts, stops) = jax.device_get(scene(KEYS))
    loudest = (waves.reshape(len(KEYS), -1, 512) ** 2).sum(axis=2).argmax(axis=1)[:, None] * 512
    is_in_a_call = (starts[:, 0] - 512 <= loudest) & (loudest <= stops[:, 0] + 1024)
    assert (is_in_a_call & (stops > starts)[:, 0]).any(axis=1).mean() > 0.9
    np.testing.assert_allclose(np.abs(waves).max(axis=1), 1, rtol=1e-5)
    np.testing.assert_allclose(scene(KEYS[::-1])[0][::-1], waves, atol=0.01)
