import functools

import jax
import jax.numpy as jnp
import librosa
import numpy as np
import pytest

from jaxaudio.dsp import nsgt

RATE = 8000
SPACINGS = {
    "constant-Q": nsgt.constant_q_bands(sample_rate=RATE, low_hz=200.0, bins_per_octave=3),
    "mel": nsgt.mel_bands(sample_rate=RATE, bands=9),
}


def energy(coefficients, frame):
    pairs = zip(coefficients, frame.blocks, strict=True)
    return sum(frame.counts[block.bands] @ (np.abs(c) ** 2).sum(axis=1) for c, block in pairs)


@pytest.mark.parametrize("spacing", SPACINGS)
@pytest.mark.parametrize("samples", [96, 301])
@pytest.mark.parametrize("real", [True, False])
@pytest.mark.parametrize("matrix", [True, False])
def test_the_inverse_is_exact_and_the_bounds_hold(float64, spacing, samples, real, matrix):
    parts = np.random.default_rng(0).normal(size=(2, samples))
    signal = jnp.asarray(parts[0] if real else parts[0] + 1j * parts[1])
    frame = nsgt.frame(samples, *SPACINGS[spacing], sample_rate=RATE, real=real, matrix=matrix)
    assert (len(frame.blocks) == 1) == matrix
    found, tight = jax.jit(lambda x: (nsgt.analysis(x, frame), nsgt.analysis(x, frame.tight())))(
        signal
    )
    np.testing.assert_allclose(
        jax.jit(lambda c: nsgt.synthesis(c, frame))(found), signal, atol=1e-12
    )
    own = np.linalg.norm(signal) ** 2
    assert frame.bounds[0] * own < energy(found, frame) < frame.bounds[1] * own
    assert energy(tight, frame) == pytest.approx(own)


@pytest.mark.parametrize("spacing", SPACINGS)
def test_the_explicit_frame_operator_has_the_stated_eigenvalues(float64, spacing):
    frame = nsgt.frame(96, *SPACINGS[spacing], sample_rate=RATE, real=False)
    responses = jax.vmap(lambda x: nsgt.analysis(x, frame))(jnp.eye(96))
    matrix = np.hstack([np.reshape(block, (96, -1)) for block in responses])
    eigenvalues = np.linalg.eigvalsh(matrix @ matrix.conj().T)
    np.testing.assert_allclose(eigenvalues, np.sort(frame.operator), atol=1e-12)
    real = nsgt.frame(96, *SPACINGS[spacing], sample_rate=RATE)
    np.testing.assert_allclose(real.operator, frame.operator, atol=1e-12)


def test_mistakes_name_the_setting():
    centres, widths = SPACINGS["constant-Q"]
    with pytest.raises(ValueError, match=r"No band covers .* Raise widths_hz"):
        nsgt.frame(4000, centres, widths / 3, sample_rate=RATE)
    with pytest.raises(ValueError, match="size is 8, but a band covers"):
        nsgt.frame(4000, centres, widths, sample_rate=RATE, size=8)
    with pytest.raises(ValueError, match="high_hz is 5000, above half"):
        nsgt.constant_q_bands(sample_rate=RATE, low_hz=50.0, high_hz=5000.0, bins_per_octave=12)


BANDS = nsgt.constant_q_bands(sample_rate=RATE, low_hz=110.0, high_hz=3400.0, bins_per_octave=12)
spectrogram = functools.partial(nsgt.spectrogram, sample_rate=RATE, hop=128)


@pytest.mark.slow
@pytest.mark.parametrize("band", [3, 30, 59])
def test_a_sine_has_power_one_in_the_band_where_librosa_finds_it(band):
    wave = np.sin(2 * np.pi * BANDS[0][band] * np.arange(2 * RATE) / RATE).astype(np.float32)
    ours = jax.jit(lambda x: spectrogram(x, *BANDS))(wave)
    theirs = np.abs(librosa.cqt(wave, sr=RATE, hop_length=128, fmin=110, n_bins=60)).T
    assert ours.shape == theirs.shape
    assert ours[60].argmax() == theirs[60].argmax() == band
    assert ours[60, band] == pytest.approx(1, abs=0.02)


@pytest.mark.parametrize("offset", [-50, 0, 50])
def test_a_click_is_in_its_nearest_frame_in_every_band_and_is_never_lost(offset):
    def heard(place):
        return np.asarray(jax.jit(lambda x: spectrogram(x, *BANDS))(np.eye(1, RATE, place)[0]))

    power = heard(30 * 128 + offset)
    assert (power.argmax(axis=0) == 30).all()
    np.testing.assert_allclose(power.sum(axis=0), heard(20 * 128).sum(axis=0), rtol=0.01)
