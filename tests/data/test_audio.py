"""All of a file's sound is heard, or else the user is told."""

import os
import sys

import numpy as np
import pytest
import soundfile

from jaxaudio.data import audio
from jaxaudio.errors import UserError
from tests.data.encoding import add_guano, calls, claim_flac_length, encode, write

RATE = 16_000
WAVE = np.random.default_rng(0).integers(-9999, 9999, 150_000) / np.float32(2**15)
BY_LIBSNDFILE = ["wav", "rf64", "w64", "flac", "aiff", "au", "caf", "ogg", "mp3"]
BY_FFMPEG = {"m4a": "aac", "aac": "aac", "opus": "libopus", "webm": "libopus", "wv": "wavpack"}
LOSSLESS = ("wav", "rf64", "w64", "flac", "aiff", "au", "caf")


def made(folder, kind, wave=WAVE):
    if kind in BY_FFMPEG:  # With the index first, or a cut would leave nothing to decode.
        options = {"movflags": "faststart"} if kind == "m4a" else None
        return encode(folder / f"a.{kind}", wave, RATE, BY_FFMPEG[kind], options=options)
    return write(folder / f"a.{kind}", wave)


def whole(file):
    with audio.opened(file) as sound:
        return np.concatenate([*sound.blocks()]), sound.header()


@pytest.mark.parametrize(
    "kind,subtype",
    [("wav", s) for s in ("PCM_U8", "PCM_16", "PCM_24", "PCM_32", "FLOAT", "DOUBLE", "ULAW")]
    + [("wavex", "PCM_24"), ("flac", "PCM_24"), ("flac", "PCM_S8")]
    + [(kind, None) for kind in BY_LIBSNDFILE[1:]],
)
@pytest.mark.parametrize("frames,channels", [(777, 1), (70_001, 2)])
def test_a_whole_file_gives_libsndfiles_samples(tmp_path, kind, subtype, frames, channels):
    wave = WAVE[: frames * channels].reshape(frames, channels)
    file = write(tmp_path / f"é 鳥.{kind[:4]}", wave, RATE, subtype, format=kind)
    samples, header = whole(file)
    assert header == audio.header(file) == (RATE, frames, channels, 1, None)
    want = soundfile.read(file, dtype="float32", always_2d=True)[0]
    np.testing.assert_allclose(samples, want, rtol=0, atol=1e-5 * (kind not in LOSSLESS))


def test_real_recordings_give_libsndfiles_samples_and_no_false_alarm(real_data):
    found = [*(real_data / "field-files").rglob("*.[wWmo][aApg]*"), *real_data.glob("frogs/*/*")]
    assert len(found) > 50
    for file in found:
        (samples, header), want = whole(file), soundfile.read(file, always_2d=True)[0]
        if file.name == "upland-chorus-frog-1.mp3":  # libsndfile too skips junk near its end.
            assert "damaged" in header.problem
            continue
        assert header.problem is None and 0 <= len(samples) - len(want) <= 1152, file
        np.testing.assert_allclose(samples[: len(want)], want, atol=1e-4)


@pytest.mark.parametrize("kind", [*BY_LIBSNDFILE, *BY_FFMPEG, "thin.mp3"])
def test_stretches_have_just_the_samples_of_a_whole_read(tmp_path, kind):
    if kind == "thin.mp3":  # Each of its frames draws on many before it.
        file = encode(tmp_path / kind, WAVE, RATE, "libmp3lame", bit_rate=8000)
    else:
        file = made(tmp_path, kind)
    want, rng = whole(file)[0], np.random.default_rng(0)
    for count in (1, 2, 30):
        starts = rng.integers(len(want), size=count).tolist()
        spans = [(start, start + int(2 ** rng.uniform(0, 17))) for start in starts]
        with audio.opened(file) as sound:
            got = dict(sound.stretches(spans))
        for place, (start, stop) in enumerate(spans):
            np.testing.assert_array_equal(got[place], want[start:stop])


def test_a_thin_mp3_has_no_dropouts(tmp_path):
    tone = 0.5 * np.sin(np.arange(40 * RATE) / 5)
    samples, _ = whole(encode(tmp_path / "a.mp3", tone, RATE, "libmp3lame", bit_rate=16_000))
    assert samples[1600 : len(tone) - 1600].reshape(-1, 160).std(axis=1).min() > 0.25


def test_an_mp3_with_no_stated_length_is_heard_to_its_end(tmp_path):
    wave = calls(44_100, 30, ((26, 3000),))
    wave[:22_050] += np.random.default_rng(1).normal(0, 0.2, 22_050)  # Its first frames are large.
    wave[22_050 : 25 * 44_100] = 0
    file = write(tmp_path / "a.mp3", wave, 44_100, bitrate_mode="VARIABLE", compression_level=0.4)
    content = file.read_bytes()
    file.write_bytes(content[content.index(content[:2], 100) :])  # Without the Xing frame.
    assert soundfile.info(file).duration < 20
    samples, header = whole(file)
    assert header.problem is None and samples[int(26.2 * 44_100) :][:22_050].std() > 0.2


@pytest.mark.parametrize("kind", ["wav", "rf64", "w64", "aiff", "caf", "au"])
@pytest.mark.parametrize("said", [0, 1000])
def test_a_stale_header_does_not_end_the_sound(tmp_path, kind, said):
    head = made(tmp_path, kind, WAVE[:said]).read_bytes()
    file = made(tmp_path, kind)
    file.write_bytes(head + file.read_bytes()[len(head) :])
    if not said and kind in ("aiff", "au"):  # Then FFmpeg finds nothing to start from.
        with pytest.raises(UserError, match=r"no samples|damaged"):
            whole(file)
        return
    samples, header = whole(file)
    np.testing.assert_array_equal(samples[:, 0], WAVE)
    assert kind in ("caf", "au") or "more samples than its header says" in header.problem


@pytest.mark.skipif(sys.platform != "linux", reason="it needs a sparse file")
def test_a_wav_file_is_read_past_the_four_gibibytes_that_its_header_can_count(tmp_path):
    file = write(tmp_path / "a.wav", WAVE[:10])
    os.truncate(file, 44 + 2**32)
    with file.open("ab") as stream:
        stream.write((WAVE[:100] * 2**15).astype("<i2").tobytes())
    assert audio.header(file).frames == 2**31 + 100
    np.testing.assert_array_equal(audio.read(file, 2**31), WAVE[:100])


@pytest.mark.parametrize("subtype", ["PCM_16", "PCM_24", "FLOAT"])
def test_a_big_endian_wav_file(tmp_path, subtype):
    samples, _ = whole(write(tmp_path / "a.wav", WAVE, RATE, subtype, "BIG"))
    np.testing.assert_array_equal(samples[:, 0], WAVE)


ODD_WAVS = {
    "24 bits in 4 bytes": lambda file: file[:34] + b"\x18" + file[35:],
    "a tag in front": lambda file: b"ID3\3\0\0\0\0\1\0" + bytes(128) + file,
    "an unpadded chunk": lambda file: file[:36] + b"LIST\5\0\0\0INFOx" + file[36:],
    "written to a pipe": lambda file: file[:40] + b"\xfc\xef\xff\x7f" + file[44:],
    "an APE tag behind": lambda file: file + b"APETAGEX" + b"\x7f" * 3000,
    "zeros, then a chunk": lambda file: file + b"\0\0LIST\0\x08\0\0" + b"\x7f" * 2048,
}


@pytest.mark.parametrize("kind", ODD_WAVS)
def test_odd_but_healthy_wav_files(tmp_path, kind):
    file = write(tmp_path / "a.wav", WAVE, RATE, "PCM_32")
    file.write_bytes(ODD_WAVS[kind](file.read_bytes()))
    samples, header = whole(file)
    assert header.problem is None and np.array_equal(samples[:, 0], WAVE)


@pytest.mark.parametrize(
    "kind,codec", [("mkv", "aac"), ("avi", "libmp3lame"), ("avi", "pcm_s16le")]
)
def test_a_cut_off_video_is_reported(tmp_path, kind, codec):
    file = encode(tmp_path / f"a.{kind}", WAVE, RATE, codec, video=True)
    assert audio.header(file).problem is None
    os.truncate(file, file.stat().st_size * 7 // 10)
    assert "cut off" in audio.header(file).problem


def test_metadata_after_the_samples_are_not_sound(tmp_path):
    file = add_guano(made(tmp_path, "wav"), "Note: " + "x" * 5000)
    assert audio.header(file) == (RATE, len(WAVE), 1, 1, None)


@pytest.mark.parametrize("said,problem", [(300_000, "cut off"), (99, "more samples"), (0, None)])
def test_a_flac_file_is_heard_whole_whatever_length_it_states(tmp_path, said, problem):
    samples, header = whole(claim_flac_length(made(tmp_path, "flac"), said))
    np.testing.assert_array_equal(samples[:, 0], WAVE)
    assert header.problem is None if problem is None else problem in header.problem


@pytest.mark.parametrize("kind", ["flac", "ogg", "m4a"])
def test_a_damaged_place_is_silent_and_later_times_stay_right(tmp_path, kind):
    file = made(tmp_path, kind)
    want, content = whole(file)[0], bytearray(file.read_bytes())
    at = len(content) * 6 // 10
    content[at : at + 2000] = bytes(2000)
    file.write_bytes(content)
    samples, header = whole(file)
    assert len(samples) == len(want) and "damaged in places" in header.problem
    assert np.corrcoef(samples[-9000:, 0], want[-9000:, 0])[0, 1] > 0.5  # AAC draws its own noise.
    np.testing.assert_array_equal(audio.read(file, 140_000), samples[140_000:, 0])


@pytest.mark.parametrize(
    "kind,rate,channels,subtype",
    [
        ("ogg", RATE, 1, None),
        ("ogg", 44_100, 2, None),
        ("ogg", RATE, 1, "OPUS"),
        ("mp3", 44_100, 2, None),
        ("flac", RATE, 1, None),
    ],
)
def test_files_that_were_joined_are_all_heard(tmp_path, kind, rate, channels, subtype):
    file = made(tmp_path, kind, calls(seconds=3, events=()))
    second = np.tile(calls(rate, 3, ((1, 1000),))[:, None], channels)
    file.write_bytes(
        file.read_bytes() + write(tmp_path / f"b.{kind}", second, rate, subtype).read_bytes()
    )
    samples, _ = whole(file)
    assert len(samples) / RATE == pytest.approx(6, abs=0.15)
    assert samples[int(4.3 * RATE) : int(4.8 * RATE)].std() > 0.15


@pytest.mark.parametrize("name", ["memo.m4a", "phone.mp4", "trap.mov", "trap.mkv", "named.wav"])
def test_phone_recordings_and_videos_are_heard(tmp_path, name):
    file = tmp_path / name.replace(".wav", ".mp4")
    encode(file, calls(), RATE, "aac", video=name != "memo.m4a").rename(tmp_path / name)
    samples, header = whole(tmp_path / name)
    assert header.problem is None and header.frames == pytest.approx(10 * RATE, abs=2048)
    loud = np.flatnonzero(samples[: 10 * RATE].reshape(10, -1).std(axis=1) > 0.1)
    assert loud.tolist() == [2, 6]


def test_what_cannot_be_heard_is_refused_by_its_cause(tmp_path):
    made(tmp_path, "wav")
    (tmp_path / "list.mp3").write_text("ffconcat version 1.0\nfile a.wav\n")
    encode(tmp_path / "mute.mp4", WAVE, RATE, None, video=True)
    getattr(os, "mkfifo", os.mkdir)(tmp_path / "pipe.wav")  # Windows has no such pipes.
    for name, cause in [
        ("list.mp3", "no audio"),
        ("mute.mp4", "no sound"),
        ("pipe.wav", "not a f"),
    ]:
        with pytest.raises(UserError, match=cause):
            audio.header(tmp_path / name)


@pytest.mark.parametrize("value", [np.nan, np.inf, 1e38, -1e12])
def test_samples_that_no_recorder_makes_are_refused(tmp_path, value):
    with pytest.raises(UserError, match="NaN, infinite or far beyond full scale"):
        whole(write(tmp_path / "a.wav", [0.1, value, 0.2], RATE, "FLOAT"))


def test_a_tag_that_is_not_utf_8_is_read(tmp_path):
    file = encode(tmp_path / "a.flac", WAVE, RATE, "flac", tags={"comment": "mesange"})
    file.write_bytes(file.read_bytes().replace(b"mesange", b"m\xe9sange"))
    with audio.opened(file) as sound:
        assert sound.decoder.tags["comment"].encode().endswith(b"sange")
    assert audio.header(file).frames == len(WAVE)


@pytest.mark.skipif(sys.platform != "linux", reason="Other systems have no such names")
def test_a_name_that_is_not_utf_8_opens(tmp_path):
    file = made(tmp_path, "flac").rename(tmp_path / os.fsdecode(b"m\xe9sange.flac"))
    assert audio.header(file).frames == len(WAVE)


@pytest.mark.parametrize("kind", [*BY_LIBSNDFILE, "m4a", "opus", "webm", "wv"])
def test_files_cut_and_padded_at_random_are_never_short_without_a_word(tmp_path, kind, capfd):
    """It leaves out the formats that state no length, where a cut is just an earlier end."""
    file, rng = made(tmp_path, kind, WAVE[:60_000]), np.random.default_rng(0)
    content, (want, _) = file.read_bytes(), whole(file)
    for _ in range(int(os.environ.get("JAXAUDIO_TRIALS", 30))):
        kept = rng.choice(
            [len(content), rng.integers(len(content)), rng.integers(200)], p=[0.2, 0.7, 0.1]
        )
        count = int(2 ** rng.uniform(0, 14))
        padding = [b"", b"", bytes(count), rng.bytes(count)][rng.integers(4)]
        file.write_bytes(content[:kept] + padding)
        try:
            samples, header = whole(file)
        except UserError:
            assert kept < len(content)
            continue
        case = f"{kept} of {len(content)} bytes, then {len(padding)}"
        # A lossy format's length is only exact to a packet or two.
        slack = 0 if kind in LOSSLESS else 2048
        assert header.frames == len(samples), case
        assert len(samples) >= len(want) - slack or header.problem, case
        if kept == len(content):
            np.testing.assert_array_equal(samples[: len(want) - slack], want[: len(want) - slack])
        elif not padding:  # All that exists is used, but for a last packet or page.
            share = (kept - 9000) / len(content) - 0.3 * (kind not in LOSSLESS)
            assert len(samples) >= share * len(want), case
    assert not capfd.readouterr().err


def test_a_sounds_digest_does_not_depend_on_its_parts_its_padding_or_a_dead_channel():
    wave = np.insert(WAVE[:5000], 100, np.zeros(300))[:, None].astype("f")
    by_parts = audio.Survey()
    for part in np.split(np.pad(wave, ((250, 250), (1, 0))), range(100, 5800, 100)):
        by_parts.add(part)
    assert by_parts.sound == audio.Survey().add(wave).sound != audio.Survey().add(wave[1:]).sound
    assert audio.Survey().add(np.hstack([wave, -wave])).sound == by_parts.sound
