import struct

import numpy as np
import pytest

from jaxaudio.data import audio
from tests.data.encoding import add_chunk, add_guano, encode, write

WAVE = np.linspace(-0.5, 0.5, 1000)


def said(file):
    with audio.opened(file) as sound:
        began = sound.recorder.began
        return sound.recorder._replace(began=began and began.isoformat(" ")), sound.sample_rate


def wamd(fields):
    return b"".join(struct.pack("<HI", number, len(value)) + value for number, value in fields)


@pytest.mark.parametrize(
    "name,began",
    [
        ("20210502_040000.WAV", "2021-05-02 04:00:00"),
        ("SM3__0+1__20210502$230000.wav", "2021-05-02 23:00:00"),
        ("SMU01234_20210502_230000_123.wav", "2021-05-02 23:00:00"),
        ("5678.230630120000.wav", "2023-06-30 12:00:00"),
        ("SwiftOne_20220719_010203_-0400.wav", "2022-07-19 01:02:03-04:00"),
        ("20220719_010203Z.flac", "2022-07-19 01:02:03+00:00"),
        ("20190913T060000+0930_REC.flac", "2019-09-13 06:00:00+09:30"),
        ("S20210621T205707123+1000_E20210621T215707+1000.wav", "2021-06-21 20:57:07.123000+10:00"),
        ("OWL_123456_2022-07-19_T01-02-03.WAV", "2022-07-19 01:02:03"),
        ("2022-07-19 01.02.03.wav", "2022-07-19 01:02:03"),
        ("REC20220719010203.wav", "2022-07-19 01:02:03"),
        ("5E90A4D4.WAV", "2020-04-10 16:54:44+00:00"),
        ("20220719_010203-0001.wav", "2022-07-19 01:02:03"),  # A count, and no zone.
        ("2024-05-06 11-59-58 PM.wav", "2024-05-06 23:59:58"),
        ("20240506_120000-1300.wav", "2024-05-06 12:00:00"),
        ("20240506_235958_UTC.wav", "2024-05-06 23:59:58+00:00"),
        ("20240506_235958+10.wav", "2024-05-06 23:59:58+10:00"),
        ("20210502_040000T.WAV", None),
        ("19700101_000012.WAV", None),
        ("12345678_999999.wav", None),
        ("56781234.wav", None),
    ],
)
def test_the_time_in_a_recorders_name(tmp_path, name, began):
    assert said(write(tmp_path / name, WAVE))[0].began == began


def test_serial_and_position_in_a_name(tmp_path):
    assert said(write(tmp_path / "5678.230630120000.wav", WAVE))[0].serial == "5678"
    file = write(tmp_path / "20190913T060000+1000_REC [-27.3888 152.8808].flac", WAVE)
    assert said(file)[0].position == (-27.3888, 152.8808)
    assert said(write(tmp_path / "clip-12.5000_15.5000.wav", WAVE))[0].position is None


@pytest.mark.parametrize("subtype", ["PCM_16", "FLOAT"])
def test_guano(tmp_path, subtype):
    file = write(tmp_path / "a.wav", WAVE, 38_400, subtype)
    lines = "TE: 10", "Timestamp: 2024-06-01T22:00:00.5-03:30", "a stray line", "Serial: 007"
    recorder, rate = said(add_guano(file, *lines, "Loc Position: 37.18 -86.10"))
    assert recorder == ("2024-06-01 22:00:00.500000-03:30", "007", (37.18, -86.1), 10, None)
    assert rate == 384_000


@pytest.mark.parametrize("rate,factor", [(384_000, "10"), (8000, "0"), (8000, "ten"), (8000, "")])
def test_a_factor_that_cannot_be_right_is_not_applied(tmp_path, rate, factor):
    lines = f"TE: {factor}", "Timestamp: soon", "Loc Position: 0 0"
    found = said(add_guano(write(tmp_path / "a.wav", WAVE, rate), *lines))
    assert found == ((None, None, None, 1, None), rate)


@pytest.mark.parametrize("place", [b"WGS84,33.5,S,70.25,W,520", b"WGS84,-33.5,-70.25"])
def test_wamd(tmp_path, place):
    fields = [(0, b"\1\0"), (2, b"S4U09"), (5, b"2014-04-02 22:59:14-05:00"), (6, place)]
    file = add_chunk(write(tmp_path / "a.wav", WAVE), b"wamd", wamd([*fields, (15, b"\x08\0")]))
    assert said(file) == (("2014-04-02 22:59:14-05:00", "S4U09", (-33.5, -70.25), 8, None), 128_000)


@pytest.mark.parametrize("zone,offset", [("", "+00:00"), ("+2", "+02:00"), ("-3:30", "-03:30")])
def test_an_audiomoths_comment_gives_its_names_time_a_zone(tmp_path, zone, offset):
    text = f"Recorded at 04:00:00 02/05/2021 (UTC{zone}) by AudioMoth 247AA5075E06337D at new gain."
    content = b"INFOICMT" + struct.pack("<I", len(text)) + text.encode()
    wave = add_chunk(write(tmp_path / "20210502_040000.WAV", WAVE), b"LIST", content)
    converted = encode(tmp_path / "a.flac", WAVE, 16_000, "flac", tags={"comment": text})
    for file in (wave, converted):
        assert said(file)[0][:2] == (f"2021-05-02 04:00:00{offset}", "247AA5075E06337D")


def test_a_name_and_a_header_that_disagree_are_reported(tmp_path):
    file = add_guano(
        write(tmp_path / "20240601_230000.wav", WAVE), "Timestamp: 2024-06-01T22:00:00Z"
    )
    recorder, _ = said(file)
    assert recorder.began == "2024-06-01 23:00:00" and "22:00:00+00:00 by its h" in recorder.doubt


def test_random_metadata_never_stop_the_sound(tmp_path):
    rng = np.random.default_rng(0)
    for name in [b"guan", b"wamd", b"bext", b"LIST"] * 10:
        file = add_chunk(write(tmp_path / "a.wav", WAVE), name, rng.bytes(rng.integers(600)))
        assert audio.header(file) == (16_000, 1000, 1, 1, None)


def test_real_audiomoths(real_data):
    found = [
        said(real_data / f"field-files/audiomoth/{n}")[0] for n in ("metadata.wav", "1min.wav")
    ]
    assert found[0][:2] == ("2020-04-04 10:25:00+00:00", "24526B065D325963")
    assert found[1][:2] == ("2018-05-04 09:32:00+00:00", "0FE081F80FE081F0")
