import functools

import jax
import jax.numpy as jnp
import librosa
import numpy as np
import pytest
from jax.test_util import check_grads

from jaxaudio.dsp import filterbank, spectral
from jaxaudio.frontends.adaptive import Adaptive

RATE = 8000
WAVE = np.random.default_rng(0).standard_normal(3001)
FIRST = filterbank.match_mel(spectral.mel_edges(12, 300.0, 3000.0), sample_rate=RATE, n_fft=256)
power = functools.partial(filterbank.power, like=FIRST, sample_rate=RATE, hop=50)


def test_a_moved_bank_matches_filtering_and_averaging_in_time(float64):
    bank = filterbank.Bank(FIRST.centre_hz + 170, FIRST.bandwidth_hz * 1.2, FIRST.averaging_s * 1.2)
    t, want = np.arange(-600, 601) / RATE, []
    for centre, bandwidth, averaging in zip(*bank, strict=True):
        taps = np.exp(-2 * (np.pi * bandwidth * t) ** 2 + 2j * np.pi * centre * t)
        average = np.exp(-0.5 * (t / averaging) ** 2)
        energy = np.abs(np.convolve(WAVE, taps / np.linalg.norm(taps))) ** 2 / RATE
        want.append(np.convolve(energy, average / average.sum())[1200 : 1200 + len(WAVE) : 50])
    found = jax.jit(power)(WAVE, bank)
    np.testing.assert_allclose(found, np.transpose(want), rtol=0.01)


def test_all_three_numbers_have_the_right_gradient(float64):
    def loss(scales):
        bank = filterbank.Bank(*(scales * np.array(FIRST)))
        return jnp.log(power(jnp.asarray(WAVE), bank)).std()

    check_grads(jax.jit(loss), [jnp.ones((3, 12))], 1, ["rev"], eps=1e-6, rtol=1e-4)


def test_it_starts_within_a_decibel_or_so_of_librosas_mel_spectrogram():
    wave = (WAVE * (1.1 + np.sin(np.arange(len(WAVE)) / 100))).astype(np.float32)
    module = Adaptive(RATE, n_fft=256, hop=50, bands=32, standardize=False, learn=False)
    mel = librosa.feature.melspectrogram(y=wave, sr=RATE, n_fft=256, hop_length=50, n_mels=32)
    error = jax.jit(module.apply)({}, wave)[..., 0] - librosa.power_to_db(mel).T
    assert np.median(np.abs(error)) < 0.7 and abs(error.mean()) < 0.5


@pytest.mark.parametrize(("frames", "fine", "reach"), [(24, 1, 3), (25, 4, 2), (9, 2, 6)])
def test_the_average_is_as_exact_in_quiet_frames_as_in_loud_ones(frames, fine, reach):
    size, sd = frames * fine, reach / 2.5
    energy = np.random.default_rng(0).random(size) * np.geomspace(1, 1e-14, size)
    lags = np.arange(-reach * fine, (reach + 1) * fine)
    weights = np.exp(-0.5 * (lags / fine / sd) ** 2)
    naive = [np.average(energy[(n * fine + lags) % size], weights=weights) for n in range(frames)]
    found = filterbank._averaged(jnp.asarray(energy), jnp.asarray(sd), fine=fine, reach=reach)
    np.testing.assert_allclose(found[:frames], naive, rtol=1e-5)
