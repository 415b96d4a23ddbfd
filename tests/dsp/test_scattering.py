import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import signal

from jaxaudio.data.synthetic import tone
from jaxaudio.dsp import gabor, scattering

SETTING = {
    "window": 256,
    "stride": 64,
    "second_window": 50,
    "second_stride": 5,
    "second_average": 10,
}
scatter = jax.jit(functools.partial(scattering.scatter, **SETTING))


def outputs(pitch_hz=500.0, **modulation):
    return scatter(tone(np.arange(16_000) / 16_000, pitch_hz, **modulation))


def changes(a, b):
    return [float(np.linalg.norm(y - x) / np.linalg.norm(x)) for x, y in zip(a, b, strict=True)]


def test_both_layers_match_scipy():
    def modulus(x, size, hop):
        options = {"nperseg": size, "noverlap": size - hop, "boundary": None, "padded": False}
        return np.abs(signal.stft(x, **options)[2])

    wave = np.random.default_rng(0).standard_normal(9001)
    first = modulus(wave, 256, 64)
    second = modulus(first, 50, 5).mean(axis=0)
    taper = signal.get_window("hann", 50)[None, ::-1] / 25
    want = [
        first,
        signal.convolve(first, taper, "valid"),
        signal.convolve(second, [[0.1] * 10], "valid"),
    ]
    for found, expected in zip(scatter(wave), want, strict=True):
        np.testing.assert_allclose(found, expected.T, atol=1e-6)


def test_averaging_hides_amplitude_modulation_and_the_second_layer_shows_it():
    np.testing.assert_allclose(
        changes(outputs(), outputs(am_depth=0.5)), [0.34, 0.028, 0.27], rtol=0.1
    )


def test_the_second_layer_ignores_the_pitch():
    moved = changes(outputs(am_depth=0.5), outputs(730.0, am_depth=0.5))
    np.testing.assert_allclose(moved, [1.33, 1.33, 0.027], rtol=0.1)


@pytest.mark.parametrize("hz", [20.0, 30.0, 40.0])
def test_the_second_layer_peaks_at_the_rate_of_tremolo_and_of_vibrato(hz):
    for found in (outputs(am_depth=0.5, am_hz=hz), outputs(fm_depth_hz=10.0, fm_hz=hz)):
        assert 5 * (2 + found.modulations.mean(axis=0)[2:].argmax()) == hz


def test_with_a_tight_window_no_layer_expands_a_distance():
    window = np.asarray(gabor.tight(jnp.hanning(32), hop=8, bins=32))
    a, b = jnp.asarray(np.random.default_rng(1).standard_normal((2, 2000)), jnp.float32)
    for _ in range(2):
        before, a, b = np.linalg.norm(a - b), *(scattering.layer(x, window, 8) for x in (a, b))
        assert 0.2 * before < np.linalg.norm(a - b) <= before
