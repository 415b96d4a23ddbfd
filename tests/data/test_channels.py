import numpy as np
import pytest

from jaxaudio.data import channels
from jaxaudio.errors import UserError

RATE = 16_000
T = np.arange(RATE) / RATE
CALL = 0.1 * np.sin(2 * np.pi * 1000 * T)


def noise(seed, level=0.01):
    return np.random.default_rng(seed).normal(0, level, RATE)


def heard(*rows):
    return channels.mono(np.stack(rows, axis=1).astype("f"))


def amplitude(wave, hz):
    return 2 * np.abs(np.fft.rfft(wave)[hz]) / RATE


@pytest.mark.parametrize("delay", range(17))
@pytest.mark.parametrize("rumble", [0, 0.5])
def test_no_distance_between_microphones_cancels_a_call(delay, rumble):
    """Loud traffic reaches both in phase, so the channels' correlation would not show the fault."""
    traffic = rumble * np.sin(2 * np.pi * 200 * T)
    wave = heard(CALL + traffic + noise(0), np.roll(CALL, delay) + traffic + noise(1))
    assert amplitude(wave, 1000) > 0.06


@pytest.mark.parametrize(
    "dead",
    [0 * T, 0 * T + 0.4, noise(2, 1e-4), noise(2, 0.3), 0.5 * np.sin(2 * np.pi * 50 * T)],
    ids=["silent", "offset", "quiet hiss", "loud hiss", "hum"],
)
@pytest.mark.parametrize("place", [0, 1, 3])
def test_beside_dead_channels_the_live_one_is_heard_as_it_is(dead, place):
    rows = [dead] * max(place + 1, 2)
    rows[place] = CALL + noise(0)
    np.testing.assert_allclose(heard(*rows), rows[place], atol=1e-7)


def test_a_reversed_microphone_cancels_neither_a_call_nor_the_background():
    for wave in (CALL + noise(0), noise(0)):
        np.testing.assert_allclose(np.abs(heard(wave, -wave)), np.abs(wave), atol=1e-7)


def test_channels_that_agree_are_averaged_which_lowers_their_noise():
    rows = CALL + noise(0), 0.8 * CALL + noise(1)
    np.testing.assert_allclose(heard(*rows), np.mean(rows, axis=0), atol=1e-7)


@pytest.mark.parametrize("length", [0, 1, 15, 16, 100, 600])
def test_a_stretch_of_any_length_has_one_channel_of_that_length(length):
    assert heard(CALL[:length], -CALL[:length]).shape == (length,)


def test_a_chosen_channel_is_taken_if_the_file_has_a_choice():
    stereo = np.stack([CALL, noise(0)], axis=1)
    np.testing.assert_array_equal(channels.mono(stereo, 2), noise(0))
    np.testing.assert_array_equal(channels.mono(stereo[:, :1], 2), CALL)
    with pytest.raises(UserError, match="has 2 channels, and so no channel 3"):
        channels.mono(stereo, 3)
