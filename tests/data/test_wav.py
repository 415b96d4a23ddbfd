import datetime

import numpy as np
import pytest
import soundfile

from jaxaudio.data import audio, wav

WAVE = np.random.default_rng(0).integers(-9999, 9999, 5000).astype(np.int16)


@pytest.mark.parametrize("said", [0, 1000, 50_000])
def test_a_header_with_a_wrong_length_gives_the_samples_that_exist(tmp_path, said):
    soundfile.write(file := tmp_path / "a.wav", WAVE, 8000)
    content = bytearray(file.read_bytes())
    content[4:8], content[40:44] = (n.to_bytes(4, "little") for n in (said + 36, said))
    file.write_bytes(content)
    assert audio.header(file).frames == 5000 and "0.625 s that exist" in audio.header(file).problem
    np.testing.assert_array_equal(audio.read(file, 10) * 2**15, WAVE[10:])


def test_a_chunk_after_the_samples_is_not_sound_and_may_have_the_time(tmp_path):
    soundfile.write(file := tmp_path / "a.wav", WAVE, 8000)
    guano = b"GUANO|Version:1.0\nTimestamp: 2024-05-06T07:08:09+01:00\n".ljust(2000)
    file.write_bytes(file.read_bytes() + b"guan" + (2000).to_bytes(4, "little") + guano)
    assert audio.header(file) == (8000, 5000, None)
    assert wav.began(file) == datetime.datetime(2024, 5, 6, 7, 8, 9)


@pytest.mark.parametrize(
    "name,hour",
    [
        ("20210502_040000.WAV", 4),
        ("SM3__0+1__20210502$230000.wav", 23),
        ("20210502_040000T.WAV", None),
        ("12345678_999999.wav", None),
    ],
)
def test_recorders_names(tmp_path, name, hour):
    (tmp_path / name).touch()
    assert wav.began(tmp_path / name) == (hour and datetime.datetime(2021, 5, 2, hour))


def test_a_real_audiomoths_header_agrees_with_its_name(real_data, tmp_path):
    (tmp_path / "a.wav").symlink_to(real_data / "field-files/audiomoth/20210502_040000.WAV")
    assert wav.began(tmp_path / "a.wav") == datetime.datetime(2021, 5, 2, 4)


def test_a_sounds_digest_does_not_depend_on_its_parts_or_its_padding():
    wave = np.insert(WAVE / np.float32(2**15), 100, np.zeros(300))
    parts = np.split(np.pad(wave, 250), range(100, 5800, 100))
    assert audio.survey(parts).sound == audio.survey([wave]).sound != audio.survey([wave[1:]]).sound
