import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxaudio.dsp import gabor

pytestmark = pytest.mark.usefixtures("float64")
LATTICES = [(48, 12, 4, 12), (45, 10, 3, 15), (60, 7, 5, 8)]  # Samples, window, hop and bins.


def case(samples, size):
    rng = np.random.default_rng(samples)
    signal = rng.normal(size=samples) + 1j * rng.normal(size=samples)
    return jnp.asarray(signal), jnp.asarray(rng.uniform(0.1, 1, size))


def atoms(window, samples, hop, bins):
    t = np.arange(len(window))
    waves = [window * np.exp(2j * np.pi * k * t / bins) for k in range(bins)]
    padded = [np.pad(wave, (0, samples - len(t))) for wave in waves]
    return np.array([np.roll(atom, start) for start in range(0, samples, hop) for atom in padded])


@pytest.mark.parametrize("samples,size,hop,bins", LATTICES)
def test_analysis_bounds_and_dual_match_the_explicit_frame(samples, size, hop, bins):
    signal, window = case(samples, size)
    matrix = atoms(np.asarray(window), samples, hop, bins).conj()
    found = gabor.analysis(signal, window, hop=hop, bins=bins)
    np.testing.assert_allclose(found.ravel(), matrix @ signal, atol=1e-12)
    extremes = np.linalg.eigvalsh(matrix.conj().T @ matrix)[[0, -1]]
    np.testing.assert_allclose(gabor.bounds(window, hop=hop, bins=bins), extremes)
    canonical = np.linalg.pinv(matrix)[:size, 0]
    np.testing.assert_allclose(gabor.dual(window, hop=hop, bins=bins), canonical, atol=1e-12)


@pytest.mark.parametrize("samples,size,hop,bins", LATTICES)
def test_dual_and_tight_windows_reconstruct_under_jit(samples, size, hop, bins):
    signal, window = case(samples, size)
    lattice = {"hop": hop, "bins": bins}

    @jax.jit
    def round_trips(window):
        tight = gabor.tight(window, **lattice)
        pairs = [(window, gabor.dual(window, **lattice)), (tight, tight)]
        return [gabor.synthesis(gabor.analysis(signal, a, **lattice), b, hop=hop) for a, b in pairs]

    np.testing.assert_allclose(round_trips(window), [signal, signal], atol=1e-12)
    np.testing.assert_allclose(gabor.bounds(gabor.tight(window, **lattice), **lattice), 1)


def test_mistakes_name_the_setting():
    with pytest.raises(ValueError, match="hop is 8, which leaves gaps"):
        gabor.dual(jnp.hanning(8), hop=8, bins=8)
    with pytest.raises(ValueError, match="window has 8 samples, more than the signal's 6"):
        gabor.analysis(jnp.ones(6), jnp.ones(8), hop=2, bins=8)
    with pytest.raises(ValueError, match="hop is 5, which does not divide"):
        gabor.analysis(jnp.ones(16), jnp.ones(8), hop=5, bins=8)
