import contextlib
import functools
import http.server
import shutil
import sqlite3
import threading
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import soundfile
import tensorflow_datasets as tfds

from jaxaudio.data import builders, layouts, named
from jaxaudio.errors import UserError


@pytest.fixture(autouse=True)
def caches(tmp_path, monkeypatch):
    monkeypatch.setenv("JAXAUDIO_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("TFDS_DATA_DIR", str(tmp_path / "tfds"))


def write(path, samples=80, rate=8000, level=0.25):
    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, np.full(samples, level), rate)


def fetch(*args):
    folder = named.fetch(*args)
    clips = pd.read_csv(folder / "clips.csv", dtype=str)
    return clips.assign(wave=[soundfile.read(folder / path)[0] for path in clips.path])


def test_audiomnist_has_the_thesis_samples_and_unseen_speakers():
    files = [Path(f"data/{s + 1:02}/{d}_{s + 1:02}_{t}.wav") for s, d, t in np.ndindex(60, 10, 50)]
    smaller = set()
    for variant, size in [("N0.5", 250), ("N1", 500), ("N3", 1500), ("N8", 4000)]:
        clips = layouts.audiomnist(files, variant)
        sides = clips.groupby("split")
        assert sides.size().to_dict() == {"train": size, "validation": 500, "test": 2500}
        assert sides.group.nunique().to_dict() == {"train": 50, "validation": 5, "test": 5}
        assert clips.group.nunique() == 60
        assert set(sides.get_group("train").label.value_counts()) == {size // 10}
        assert smaller < set(clips.id)
        smaller = set(clips.id)


def test_audiomnist_from_real_files_keeps_every_sample(real_data):
    source = real_data / "audiomnist-sample"
    clips = fetch("audiomnist/N8", source)
    assert len(clips) > 30 and clips.groupby("group").split.nunique().max() == 1
    for clip in clips.itertuples():
        name = Path(clip.path).stem
        assert name.startswith(f"{clip.label}_{clip.group}_")
        original, _ = soundfile.read(source / "data" / clip.group / f"{name}.flac")
        np.testing.assert_array_equal(clip.wave, original)


def test_esc50_from_real_files_has_the_official_labels_and_folds(real_data, tmp_path):
    want = pd.read_csv(real_data / "esc50-animals/clips.csv", dtype=str)[::20]
    source = tmp_path / "ESC-50-master"
    (source / "meta").mkdir(parents=True)
    (source / "audio").symlink_to(real_data / "esc50-animals/audio")
    lines = ["filename,fold,target,category,esc10,src_file,take", "1-1-A-10.wav,1,10,rain,True,1,A"]
    for clip in want.itertuples():
        fold, src, take, target = (stem := Path(clip.path).stem).split("-")
        lines.append(f"{stem}.wav,{fold},{target},{clip.label},False,{src},{take}")
    (source / "meta/esc50.csv").write_text("\n".join(lines))
    columns = ["label", "group", "fold"]
    got = fetch("esc50/animals", tmp_path / "ESC-50-master")[columns]
    assert sorted(got.to_numpy().tolist()) == sorted(want[columns].to_numpy().tolist())
    with pytest.raises(UserError, match=r"ESC-50-master lacks 1-1-A-10\.wav"):
        fetch("esc50", source)


def test_fsdd_leaves_one_speaker_out(real_data):
    clips = layouts.fsdd(list((real_data / "fsdd").rglob("*")), "speakers")
    assert clips.groupby("fold").size().tolist() == [500] * 6
    assert (clips.fold == clips.group).all() and clips.label.nunique() == 10


@pytest.mark.slow
def test_birdclef_takes_ten_species_with_eighty_short_recordings(tmp_path):
    source, rows = tmp_path / "birdclef-2021", []
    write(short := tmp_path / "short.ogg")
    write(long := tmp_path / "long.ogg", 16 * 8000)
    for species, count in enumerate([79, *[81] * 10]):
        (folder := source / f"train_short_audio/bird{species}").mkdir(parents=True)
        for i in range(count + 3):
            rows.append((folder.name, "[]", f"XC{species}{i:03}.ogg"))
            shutil.copy(short if i < count else long, folder / rows[-1][-1])
    meta = pd.DataFrame(rows, columns=["primary_label", "secondary_labels", "filename"])
    meta.to_csv(source / "train_metadata.csv", index=False)
    clips = fetch("birdclef2021", source)
    assert pd.crosstab(clips.label, clips.split).to_numpy().tolist() == [[16, 64]] * 10
    assert "bird0" not in set(clips.label) and set(clips.wave.map(len)) == {80}


def test_goodsounds_takes_one_microphone_of_single_notes(tmp_path):
    source = tmp_path / "good-sounds"
    sounds = [
        (1, "flute", 7, "good-sound"),
        (2, "sax_alto", 8, None),
        (3, "flute", 7, "scale-good"),
        (4, "oboe", 9, "good-sound"),
    ]
    microphones = ("akg", "neumann")
    takes = [(i, f"sound_files/{p}/{m}/{i:04}.wav") for i, _, p, _ in sounds for m in microphones]
    for _, name in takes:
        write(source / name, 20_000)
    with contextlib.closing(sqlite3.connect(source / "database.sqlite")) as database:
        pd.DataFrame(sounds, columns=["id", "instrument", "pack_id", "klass"]).to_sql(
            "sounds", database
        )
        pd.DataFrame(takes, columns=["sound_id", "filename"]).to_sql(
            "takes", database, index_label="id"
        )
    clips = fetch("goodsounds", source)
    assert clips[["label", "group"]].to_numpy().tolist() == [["flute", "7"], ["sax", "8"]]
    assert set(clips.wave.map(len)) == {8000}


def test_a_changed_source_is_built_again_and_an_unchanged_one_is_not(tmp_path):
    write(tmp_path / "fsdd/recordings/0_ann_0.wav")
    assert named.fetch("fsdd", tmp_path / "fsdd") == named.fetch("FSDD", tmp_path / "fsdd")
    write(tmp_path / "fsdd/recordings/0_ann_0.wav", level=0.5)
    assert fetch("fsdd", tmp_path / "fsdd").wave[0][0] == 0.5


def test_a_download_is_unpacked_and_kept(tmp_path, monkeypatch):
    write(tmp_path / "site/fsdd-master/recordings/3_ann_0.wav")
    shutil.make_archive(tmp_path / "master", "zip", tmp_path / "site")
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setattr(
            builders.Fsdd, "URL", f"http://127.0.0.1:{server.server_port}/master.zip"
        )
        first = named.fetch("fsdd")
        server.shutdown()
    assert named.fetch("fsdd") == first
    assert fetch("fsdd").label.tolist() == ["3"]


def test_any_other_tfds_audio_set_is_usable_by_name(tmp_path):
    class MyCalls(tfds.core.GeneratorBasedBuilder):
        VERSION = tfds.core.Version("1.0.0")

        def _info(self):
            features = {
                "audio": tfds.features.Tensor(shape=(None,), dtype=np.int64, encoding="bytes"),
                "sample_rate": np.int32,
                "label": tfds.features.ClassLabel(names=["owl", "frog"]),
                "speaker_id": np.int32,
            }
            return tfds.core.DatasetInfo(
                builder=self, features=tfds.features.FeaturesDict(features)
            )

        def _split_generators(self, _):
            return {"train": self._generate_examples(0), "test": self._generate_examples(1)}

        def _generate_examples(self, i):
            yield i, {"audio": np.full(9, 2**14), "sample_rate": 100, "label": i, "speaker_id": i}

    MyCalls(file_format="parquet").download_and_prepare()
    clips = fetch("my_calls")
    want = [["frog", "1", "test"], ["owl", "0", "train"]]
    assert clips[["label", "group", "split"]].to_numpy().tolist() == want
    assert clips.wave[0].tolist() == [0.5] * 9


@pytest.mark.parametrize(
    "name,source,message",
    [
        ("my_clips", None, "my_clips does not exist. Give a folder"),
        ("../some clips", None, "does not exist. Give a folder"),
        ("audiomnist/N7", None, "audiomnist has N1, N0.5"),
        ("birdclef2021", None, "Download birdclef2021 from .* --source"),
        ("goodsounds", None, "download of 13.9 GB"),
        ("fsdd", "absent", "is not a folder"),
        ("fsdd", "empty", "empty has no audio files named like"),
        ("goodsounds", "empty", "0 files named database.sqlite"),
        ("clips", "empty", "With --source, DATA must be one of"),
    ],
)
def test_mistakes_are_named(tmp_path, name, source, message):
    (tmp_path / "empty").mkdir()
    with pytest.raises(UserError, match=message):
        named.fetch(name, source and tmp_path / source)
