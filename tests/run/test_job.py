import shutil

import numpy as np
import pandas as pd
import pytest
import soundfile

from jaxaudio.data import dataset, sources
from jaxaudio.errors import UserError
from jaxaudio.run import config, job, networks, rules


def prepare(data, name="thesis_raw", **overrides):
    keys = {key.replace("__", "."): value for key, value in overrides.items()}
    return job.prepare(config.load(name, keys), dataset.Corpus(sources.find(data)))


@pytest.fixture
def tones(tmp_path, write_tones):
    return write_tones(tmp_path / "tones")


def test_length_and_rate_follow_the_data_unless_set(tones):
    data = prepare(tones).config.data
    assert (data.clip_seconds, data.sample_rate) == (0.1, 8000)
    assert prepare(tones, data__clip_seconds=0.5, data__sample_rate=4000).examples.waves.shape == (
        20,
        2000,
    )


def test_a_cap_shortens_only_a_length_that_follows_the_data(tones):
    def samples(**changes):
        return prepare(tones, **changes).examples.waves.shape[1]

    assert [samples(data__most_samples=most) for most in (600, 5000)] == [600, 800]
    assert samples(data__most_samples=600, data__clip_seconds=0.5) == 4000


def test_clips_too_short_for_the_network_are_padded_unless_the_length_is_set(tones):
    assert (
        prepare(tones, "thesis_mel").examples.waves.shape[1] >= 10 * 256
    )  # Five blocks need 11 frames.
    with pytest.raises(UserError, match=r"raise config\.data\.clip_seconds"):
        prepare(tones, "thesis_mel", data__clip_seconds=0.1)


def test_the_same_sound_under_another_name_and_format_is_one_group(tones):
    wave, rate = soundfile.read(tones / "low/0.wav", dtype="int16")
    soundfile.write(tones / "low/copy.flac", np.pad(wave, 50), rate)
    groups = prepare(tones).clips.set_index("path").group
    assert groups["low/0.wav"] == groups["low/copy.flac"]
    assert groups.nunique() == 20


def test_windows_of_one_file_are_one_group_whatever_the_table_says(tones):
    rows = [
        f"{label}/{i}.wav,{label},{label}-{i}-{start},{start},{start + 0.05}"
        for label in ("high", "low")
        for i in range(10)
        for start in (0, 0.05)
    ]
    (tones / "clips.csv").write_text("\n".join(["path,label,group,start_s,end_s", *rows]))
    assert prepare(tones).clips.group.tolist() == np.repeat(range(20), 2).tolist()


def test_the_fingerprint_follows_the_audio_not_the_place(tones, tmp_path):
    moved = shutil.copytree(tones, tmp_path / "moved")
    assert prepare(moved).fingerprint == prepare(tones).fingerprint
    soundfile.write(moved / "low/0.wav", soundfile.read(moved / "low/0.wav")[0] / 2, 8000)
    assert prepare(moved).fingerprint != prepare(tones).fingerprint


@pytest.mark.parametrize(
    "overrides,message",
    [
        ({"data__clip_seconds": 3600.0, "data__sample_rate": 2_000_000}, "16 and 134,217,728"),
        ({"data__clip_seconds": 30.0, "model__pool": 1}, "the limit is 50,000,000"),
        ({"model__name": "resnet"}, "Cannot build config.model.name='resnet'"),
    ],
)
def test_an_impossible_job_is_refused(tones, overrides, message):
    with pytest.raises(UserError, match=message):
        prepare(tones, **overrides)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["esc50-animals", "insects", "catmeows", "bengalese-finch"])
def test_real_sets_test_each_clip_once_with_no_group_on_both_sides(real_data, name):
    groups = pd.read_csv(real_data / name / "clips.csv").group
    folds = prepare(real_data / name).folds
    assert sorted(np.concatenate([fold.test for fold in folds])) == list(groups.index)
    for fold in folds:
        assert set(groups[fold.train]).isdisjoint(groups[fold.test])


def test_the_default_hears_all_of_a_long_clip_and_still_finds_its_padded_copy(tones):
    wave, rate = soundfile.read(tones / "low/0.wav", dtype="int16")
    soundfile.write(tones / "low/late.wav", np.pad(wave, (4000, 0)), rate)
    ready = prepare(tones, "default")
    late, first = (ready.clips.path.tolist().index(f"low/{n}.wav") for n in ("late", "0"))
    own = ready.examples.of(np.array([late]))
    assert len(own) == 6 and ready.examples.shares[own].argmax() == 5
    np.testing.assert_array_equal(ready.examples.waves[own[-1]], ready.examples.waves[first])
    assert ready.clips.group[late] == ready.clips.group[first]


def test_pretraining_gets_clips_without_labels_and_other_audio_but_no_held_out_clip(
    tones, tmp_path
):
    (tmp_path / "more").mkdir()
    soundfile.write(tmp_path / "more/a.wav", np.linspace(0, 1, 1600), 8000)
    changes = dict(model__depth=2, data__train_fraction=0.25, data__validation_fraction=0.25)
    ready = prepare(tones, "autoencoder", data__unlabelled=str(tmp_path / "more"), **changes)
    for fold in ready.folds:
        assert len(fold.train) == 4
        assert {*ready.unlabelled(fold)} == {*range(22)} - {*fold.test, *fold.validation}


def test_background_sound_must_not_be_the_data_itself(tones):
    with pytest.raises(UserError, match="also in the data"):
        prepare(tones, augment__online="background", augment__background__folder=str(tones / "low"))


def test_crops_need_a_network_that_takes_any_length(tones):
    with pytest.raises(UserError, match="takes only one length"):
        prepare(tones, augment__online="excerpt", augment__excerpt__amounts="400", model__depth=2)


@pytest.mark.parametrize(
    "rate,seconds,window_s", [(384_000, 1.0, 2**18 / 384_000), (8000, 9.0, 5.0)]
)
def test_the_default_keeps_the_whole_band_and_bounds_the_window(rate, seconds, window_s):
    clips = pd.DataFrame({"label": ["a"], "sample_rate": rate, "start": 0, "stop": rate * seconds})
    resolved, samples = rules.follow_data(config.load("default"), clips.assign(frames=clips.stop))
    assert resolved.data.sample_rate == rate and samples == round(window_s * rate)
    assert networks.frontend(resolved).edges_hz()[-1] == pytest.approx(rate / 2)
