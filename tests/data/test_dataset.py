import numpy as np
import pandas as pd
import pytest
import soundfile

from jaxaudio.data import dataset, measuring
from jaxaudio.errors import UserError


def listed(*files, **columns):
    return pd.DataFrame({"file": files, "origin": map(str, files), "label": "x", **columns})


def load(clips, rate=8000, samples=8000):
    return dataset.decode(measuring.measure(clips), sample_rate=rate, samples=samples)


def tone(rate, seconds=1.0):
    return 0.5 * np.sin(2 * np.pi * 440 * np.arange(int(rate * seconds)) / rate)


@pytest.mark.parametrize(
    "name,rate,channels",
    [("a.wav", 8000, 1), ("a.flac", 96_000, 4), ("a.mp3", 44_100, 2), ("a.ogg", 22_050, 2)],
)
def test_every_format_rate_and_channel_count_gives_the_same_tone(tmp_path, name, rate, channels):
    soundfile.write(tmp_path / name, np.tile(tone(rate)[:, None], channels), rate)
    (wave,), _ = load(listed(tmp_path / name))
    # Lossy codecs err by a few percent, and resampling rings at the ends.
    np.testing.assert_allclose(wave[200:-200], tone(8000)[200:-200], atol=0.03)


def test_short_clips_are_padded_and_long_ones_keep_their_loudest_part(tmp_path):
    soundfile.write(tmp_path / "a.wav", tone(8000, 0.5), 8000)
    soundfile.write(tmp_path / "b.wav", np.pad(tone(8000), (20_000, 5000)), 8000)
    (short, long), _ = load(listed(tmp_path / "a.wav", tmp_path / "b.wav"))
    np.testing.assert_allclose(short, np.pad(tone(8000, 0.5), (0, 4000)), atol=1e-4)
    assert (long**2).sum() == pytest.approx((tone(8000) ** 2).sum(), rel=1e-3)


def test_start_and_end_cut_a_window(tmp_path):
    ramp = np.linspace(0, 1, 8000, dtype=np.float32)
    soundfile.write(tmp_path / "a.wav", ramp, 8000, "FLOAT")
    (wave,), _ = load(listed(tmp_path / "a.wav", start_s=0.25, end_s=0.5), samples=2000)
    np.testing.assert_allclose(wave, ramp[2000:4000], atol=1e-6)
    with pytest.raises(UserError, match=r"a\.wav lasts 1 s, so it has no part from 0\.5 to 3 s"):
        load(listed(tmp_path / "a.wav", start_s=0.5, end_s=3.0))


def test_one_message_names_every_bad_file(tmp_path):
    (tmp_path / "empty.wav").touch()
    (tmp_path / "text.mp3").write_text("Not audio. " * 100)
    (tmp_path / "phone.m4a").write_bytes(b"\0\0\0\x20ftypM4A ")
    soundfile.write(tmp_path / "header.wav", np.zeros(0), 8000)
    message = r"(?s)4 problems.*empty.wav is empty.*no samples\. .*phone.m4a .*text.mp3 is damaged"
    with pytest.raises(UserError, match=message):
        load(listed(*sorted(tmp_path.iterdir())))


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_samples_that_are_not_finite_are_refused(tmp_path, value):
    soundfile.write(tmp_path / "a.wav", [0.1, value, 0.2], 8000, "FLOAT")
    with pytest.raises(UserError, match=r"a\.wav has samples that are NaN"):
        load(listed(tmp_path / "a.wav"))


def test_no_class_loses_its_band_and_no_odd_file_decides():
    clips = pd.DataFrame(
        {"label": ["bat"] * 3 + ["owl"] * 37, "sample_rate": [250] * 3 + [48] * 36 + [500]}
    )
    clips = clips.assign(start=0, stop=clips.sample_rate * ([2] * 39 + [600]))
    assert (dataset.natural_rate(clips), dataset.natural_seconds(clips)) == (250, 2)


def test_groups_connect_through_other_clips_but_not_through_none():
    groups = dataset.connect(["a", "a", "b", "b", "c", "d"], [1, 2, 2, None, None, 3])
    assert groups.tolist() == [0, 0, 0, 0, 1, 2]
