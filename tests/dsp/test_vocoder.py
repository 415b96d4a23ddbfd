import functools

import jax
import jax.numpy as jnp
import librosa
import numpy as np
import pytest
from scipy import signal

from jaxaudio.dsp import spectral, vocoder

RATE = 16_000
T = np.arange(20_001) / RATE
SOUND = signal.chirp(T, 300, 1.25, 2500) + 0.5 * np.sin(2 * np.pi * 4100 * T) * (T > 0.4)
SOUND = (SOUND + 0.01 * np.random.default_rng(0).standard_normal(len(T))).astype(np.float32)

stretch = jax.jit(functools.partial(vocoder.time_stretch, n_fft=1024))
shift = jax.jit(functools.partial(vocoder.pitch_shift, highest=12.0, n_fft=1024))


def error(got, want):
    want = librosa.util.fix_length(want, size=len(got))
    return np.linalg.norm(got - want) / np.linalg.norm(want)


def peak_hz(wave):
    hz, power = signal.periodogram(np.asarray(wave), RATE, "hann", nfft=16 * RATE)
    return hz[power.argmax()]


def test_istft_undoes_stft():
    spectrum = spectral.stft(jnp.asarray(SOUND), n_fft=512, hop=128)
    back = spectral.istft(spectrum, hop=128, present=jnp.ones(len(spectrum), bool))
    np.testing.assert_allclose(back[: len(SOUND)], SOUND, atol=1e-5)


@pytest.mark.parametrize("rate", [0.5, 2 / 3, 1.0, 1.13, 3 / 2])
def test_time_stretch_matches_librosa_sample_for_sample(rate):
    # In float64, since librosa's running phase loses its precision in float32.
    want = librosa.effects.time_stretch(SOUND.astype(float), rate=rate, n_fft=1024)
    assert error(stretch(SOUND, rate), want) < 1e-3


@pytest.mark.parametrize("semitones", [-2.0, -1.0, 0.5, 2.0, 7.0])
def test_pitch_shift_matches_librosa_sample_for_sample(semitones):
    want = librosa.effects.pitch_shift(SOUND.astype(float), sr=RATE, n_steps=semitones, n_fft=1024)
    # The resamplers' filters differ. Past the last frame, librosa 0.11 fades and 1.0 extrapolates.
    assert error(shift(SOUND, semitones)[:-1024], want) < 0.005


def test_stretching_moves_a_tones_end_and_not_its_frequency():
    rates, tone = jnp.array([2 / 3, 3 / 2]), np.sin(2 * np.pi * 440 * T) * (T < 0.6)
    for rate, wave in zip(rates, jax.vmap(stretch, (None, 0))(tone, rates), strict=True):
        assert peak_hz(wave) == pytest.approx(440, abs=0.5)
        assert T[np.abs(wave) > 0.3 * np.abs(wave).max()][-1] == pytest.approx(
            0.6 / float(rate), abs=0.03
        )


def test_shifting_moves_a_tones_frequency_and_not_its_end():
    steps, tone = jnp.array([-2.0, 1.0, 12.0]), np.sin(2 * np.pi * 440 * T) * (T < 0.6)
    for step, wave in zip(steps, jax.vmap(shift, (None, 0))(tone, steps), strict=True):
        assert peak_hz(wave) == pytest.approx(440 * 2 ** (float(step) / 12), abs=0.5)
        assert T[np.abs(wave) > 0.3 * np.abs(wave).max()][-1] == pytest.approx(0.6, abs=0.03)


def test_a_tone_shifted_past_half_the_sample_rate_does_not_fold_back():
    assert np.abs(shift(np.sin(2 * np.pi * 7500 * T), 2.0)[2000:-2000]).max() < 1e-3


def test_the_end_of_a_long_clip_is_as_clean_as_its_start():
    wave = np.asarray(shift(np.sin(2 * np.pi * 3000 * np.arange(1_000_000) / RATE), 1.0))
    hz, power = signal.periodogram(wave[-20_000:-4000], RATE, "blackmanharris")
    assert power[np.abs(hz - 3000 * 2 ** (1 / 12)) > 300].sum() < 1e-5 * power.sum()
