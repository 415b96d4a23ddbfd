import jax.numpy as jnp
import numpy as np
import pytest
from scipy import signal

from jaxaudio.dsp import filterbank, matching
from jaxaudio.frontends.voice import VoiceMel

pytestmark = pytest.mark.usefixtures("float64")


def lattice(values, step):
    return jnp.asarray(values * (np.arange(len(values)) % step == 0))


def mismatch(window, weights, taps, average):
    target = matching.mel_form(window, weights)
    return np.linalg.norm(target - matching.filter_form(taps, average)) / np.linalg.norm(target)


@pytest.mark.parametrize("alpha,beta", [(1, 1), (2, 3), (4, 6), (8, 1)])
def test_the_error_is_exactly_a_quadratic_form_with_the_stated_norms(alpha, beta):
    rng = np.random.default_rng(alpha)
    g, h, f = jnp.asarray(rng.normal(size=(3, 48)) + 1j * rng.normal(size=(3, 48)))
    weights, average = lattice(rng.normal(size=48), beta), lattice(rng.normal(size=48), alpha)

    def error(f):
        filtered = np.array([sum(f[t] * h[n - t] for t in range(48)) for n in range(48)])
        return weights @ np.abs(np.fft.fft(f * g.conj())) ** 2 - average @ np.abs(filtered) ** 2

    difference = matching.mel_form(g, weights) - matching.filter_form(h, average)
    matrix, f, h = np.asarray(matching.error_matrix(difference)), np.asarray(f), np.asarray(h)
    np.testing.assert_allclose(f.conj() @ matrix @ f, error(f), rtol=1e-12)
    np.testing.assert_allclose(np.linalg.norm(matrix), matching.error_bound(difference), rtol=1e-12)
    values, vectors = np.linalg.eigh(matrix)
    worst = np.abs(values).argmax()
    np.testing.assert_allclose(error(vectors[:, worst]), values[worst], rtol=1e-12)


@pytest.mark.parametrize("alpha,want", [(1, 0), (2, 0), (4, 4e-8), (8, 0.019), (16, 0.48)])
def test_gaussians_match_exactly_until_the_stride_aliases(alpha, want):
    t, band_sd, centre = np.fft.fftfreq(256, 1 / 256), 2 * np.pi * 4 / 256, 2 * np.pi * 64 / 256
    filter_sd, average_sd = filterbank.match_gaussians(12.0, band_sd)
    np.testing.assert_allclose([filter_sd, average_sd], [6.1755, 7.2754], atol=1e-4)
    g = np.exp(-(t**2) / (2 * 12**2))
    weights = np.exp(-((2 * np.pi * np.arange(256) / 256 - centre) ** 2) / (2 * band_sd**2))
    h = np.exp(-(t**2) / (2 * filter_sd**2) + 1j * centre * t)
    average = np.exp(-(t**2) / (2 * average_sd**2))
    average *= (g @ g) * weights.sum() / (np.linalg.norm(h) ** 2 * average.sum())
    found = mismatch(*map(jnp.asarray, (g, weights, h)), lattice(alpha * average, alpha))
    assert found == pytest.approx(want, rel=0.15, abs=1e-14)


@pytest.mark.slow
@pytest.mark.parametrize(
    "band,best,plain", [(5, 0.070, 0.198), (40, 0.018, 0.050), (75, 0.008, 0.010)]
)
def test_the_design_for_a_hann_window_and_a_mel_triangle(band, best, plain):
    window = jnp.asarray(np.roll(np.pad(signal.get_window("hann", 1024), (0, 1024)), -512))
    weights = jnp.zeros(2048).at[:1025:2].set(VoiceMel(22_050).triangles()[:, band])
    taps, average = matching.design(window, weights)
    assert mismatch(window, weights, taps, average) == pytest.approx(best, abs=1e-3)
    squared = window**2 / (window @ window)
    assert mismatch(window, weights, taps, squared) == pytest.approx(plain, abs=1e-3)
