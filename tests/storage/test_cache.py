import os
import shutil
import zlib
from pathlib import Path

import jax
import numpy as np
import pytest
import soundfile

from jaxaudio.data import audio, dataset, lookup, sources
from jaxaudio.errors import UserError
from jaxaudio.kernels import build
from jaxaudio.storage import cache, programs
from jaxaudio.train import devices


@pytest.fixture(autouse=True)
def arrays(tmp_path, monkeypatch):
    monkeypatch.setenv("JAXAUDIO_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache/arrays"


def mapped(key, content=b"abc", size=4):
    return cache.mapped(size, lambda put: put(1, content), what="Things", key=key)[:4].tobytes()


def test_only_an_array_with_a_key_is_kept(arrays):
    assert mapped(None) == b"\0abc" and not list(arrays.iterdir())
    assert mapped("a") == mapped("a", b"new") == b"\0abc"
    assert mapped("b", b"x") == b"\0x\0\0"


def test_a_failed_or_cut_off_array_is_made_again(arrays):
    with pytest.raises(TypeError):
        mapped("a", None)
    assert not list(arrays.iterdir())
    mapped("a")
    os.truncate(next(arrays.iterdir()), 2)
    assert mapped("a", b"new") == b"\0new"


def test_a_partly_zeroed_array_is_made_again(arrays):
    mapped("a")
    next(arrays.iterdir()).write_bytes(b"\0a\0\0")
    assert mapped("a") == b"\0abc" and len(list(arrays.iterdir())) == 1


def test_a_cut_off_kernel_is_built_again(monkeypatch):
    def compiler(*args):
        return Path(args[-1]).write_bytes(b"whole library") if "-shared" in args else b"macros"

    monkeypatch.setattr(build, "compiler", compiler)
    os.truncate(build.compiled(), 5)
    assert build.compiled().read_bytes() == b"whole library"


def test_a_damaged_data_set_is_made_again():
    file = lookup.listing(None).clips.file[0]
    whole = file.read_bytes()
    file.write_bytes(whole[:100].ljust(len(whole), b"\0"))
    assert lookup.listing(None).clips.file[0].read_bytes() == whole


def test_a_damaged_program_is_dropped_so_that_jax_stores_it_again(tmp_path):
    whole = zlib.compress(bytes(range(256)))
    for name, content in {
        "a": whole,
        "b": whole[:-9],
        "c": whole[:30] + bytes(9) + whole[39:],
    }.items():
        (tmp_path / f"{name}-cache").write_bytes(content)
    programs.drop_damaged(tmp_path)
    assert [path.name for path in tmp_path.glob("*-cache")] == ["a-cache"]


def test_what_was_used_longest_ago_makes_room(arrays, monkeypatch):
    monkeypatch.setattr(cache, "_ARRAY_BYTES", 8)
    mapped("a"), mapped("b")
    (arrays / "left-by-a-kill").mkdir()
    for path in arrays.iterdir():
        os.utime(path, (0, 0))
    mapped("a"), mapped("c")
    assert len(list(arrays.iterdir())) == 2
    assert (mapped("a", b"new"), mapped("b", b"new")) == (b"\0abc", b"\0new")


def test_more_than_the_disk_holds_is_refused_at_once(tmp_path):
    with pytest.raises(UserError, match=r"Things need .* Set JAXAUDIO_CACHE"):
        mapped("a", size=2 * shutil.disk_usage(tmp_path).total)


def test_a_cache_that_cannot_be_written_is_done_without(tmp_path, caplog):
    (tmp_path / "cache").touch()
    assert mapped("a") == mapped(None) == b"\0abc"
    assert caplog.text.count("nothing is cached") == 1


@pytest.mark.skipif(not devices.on_cpu(), reason="an accelerator has its own memory")
def test_all_cores_read_the_file_without_a_copy():
    array = cache.mapped(4096, lambda put: None, what="Things").view(np.float32).reshape(4, -1, 1)
    shards = devices.Cohort.of(jax.device_count()).share(array).addressable_shards
    assert [shard.data.unsafe_buffer_pointer() for shard in shards] == [array.ctypes.data] * 2


def test_clips_are_decoded_again_only_if_the_audio_or_the_settings_change(
    tmp_path, write_tones, monkeypatch
):
    tones, reads, read = write_tones(tmp_path / "tones"), [], audio.opened
    monkeypatch.setattr(audio, "opened", lambda *args: reads.append(args) or read(*args))

    def decode(samples=900):
        reads.clear()
        return dataset.Corpus(sources.find(tones)).decode(sample_rate=8000, samples=samples)

    (first, sounds), (second, same_sounds) = decode(), decode()
    assert not reads and sounds == same_sounds and (first == second).all()
    assert decode(800)[0].shape == (20, 800) and len(reads) == 20
    soundfile.write(tones / "high/0.wav", np.zeros(800), 8000)
    waves, sounds = decode()
    assert first[0].any() and not waves[0].any() and sounds[0] is None
