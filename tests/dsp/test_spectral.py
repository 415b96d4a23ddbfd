import jax
import jax.numpy as jnp
import librosa
import numpy as np
import pytest

from jaxaudio.dsp import spectral

WAVE = np.random.default_rng(0).standard_normal(5001).astype(np.float32)  # Ends mid-hop.


@pytest.mark.parametrize("n_fft,hop", [(512, 128), (1024, 315), (255, 100), (2048, 256)])
def test_stft_matches_librosa(n_fft, hop):
    want = librosa.stft(WAVE, n_fft=n_fft, hop_length=hop, pad_mode="constant").T
    got = spectral.stft(jnp.asarray(WAVE), n_fft=n_fft, hop=hop)
    # float32 FFT error scales with the peak, not with each bin.
    np.testing.assert_allclose(got, want, rtol=0, atol=1e-5 * np.abs(want).max())


@pytest.mark.filterwarnings("ignore:Empty filters")
@pytest.mark.parametrize("rate", [1500, 8000, 44_100, 384_000])
def test_mel_spectrogram_in_decibels_matches_librosa(rate):
    power = librosa.feature.melspectrogram(
        y=WAVE, sr=rate, n_fft=2048, hop_length=256, n_mels=256, pad_mode="constant"
    )
    got = spectral.mel_spectrogram(
        jnp.asarray(WAVE), sample_rate=rate, n_fft=2048, hop=256, bands=256
    )
    np.testing.assert_allclose(got, power.T, rtol=0, atol=1e-5 * power.max())
    np.testing.assert_allclose(spectral.power_to_db(got), librosa.power_to_db(power).T, atol=0.01)


def test_silence_has_finite_values_and_gradients():
    def total(wave):
        power = spectral.mel_spectrogram(wave, sample_rate=8000, n_fft=64, hop=16, bands=8)
        return spectral.power_to_db(power).mean()

    value, gradient = jax.value_and_grad(total)(jnp.zeros(200))
    assert value == pytest.approx(-100)
    assert np.isfinite(gradient).all()


def test_pcen_matches_librosa():
    magnitude = np.random.default_rng(0).uniform(0, 2.0**31, (70, 5)).astype(np.float32)
    rate = (np.sqrt(1 + 4 * 20**2) - 1) / (2 * 20**2)
    start = (1 - rate) * magnitude.mean(axis=0)[:, None]
    want = librosa.pcen(magnitude.T, sr=5000, hop_length=100, time_constant=0.4, zi=start).T
    np.testing.assert_allclose(
        spectral.pcen(jnp.asarray(magnitude), time_constant=20.0), want, atol=1e-5
    )


def test_a_range_of_mel_bands_matches_librosa():
    want = librosa.filters.mel(sr=16_000, n_fft=512, n_mels=20, fmin=1500, fmax=6000).T
    found = spectral.mel_filters(
        sample_rate=16_000, n_fft=512, bands=20, low_hz=1500.0, high_hz=6000.0
    )
    np.testing.assert_allclose(found, want, atol=1e-8)


def test_istft_inverts_stft_with_every_frame_by_default():
    wave = jnp.asarray(np.random.default_rng(0).standard_normal(1001), jnp.float32)
    got = spectral.istft(spectral.stft(wave, n_fft=128, hop=32), hop=32)
    np.testing.assert_allclose(got[: len(wave)], wave, rtol=0, atol=1e-5)


def test_istft_refuses_a_hop_that_does_not_divide_the_window():
    with pytest.raises(ValueError, match="does not divide"):
        spectral.istft(jnp.ones((5, 65), jnp.complex64), hop=48)
