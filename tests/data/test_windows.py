import numpy as np
import pytest
import soundfile

from jaxaudio.data import dataset, sources, windows
from jaxaudio.errors import UserError
from jaxaudio.run import config, job

RAMP = np.arange(1, 1001, dtype=np.float32) / 1000


def corpus(folder, *rows, header="path,label,start_s,end_s"):
    soundfile.write(folder / "a.wav", RAMP, 100, "FLOAT")
    (folder / "clips.csv").write_text("\n".join([header, *(f"a.wav,{row}" for row in rows)]))
    return dataset.Corpus(sources.find(folder))


def test_each_window_has_its_middles_label_and_the_samples_around_it(tmp_path):
    found = corpus(tmp_path, "x,1,3.2", "x,2,4", "y,7.4,7.6", "Background,8,9").windows(3.0, 1.0)
    assert "".join(label[0] for label in found.clips.label) == "bxxxbbbybb"
    waves, padded = found.decode(sample_rate=100, samples=300)[0], np.pad(RAMP, 100)
    np.testing.assert_array_equal(waves, [padded[100 * i : 100 * i + 300] for i in range(10)])


def test_overlapping_intervals_give_several_labels_and_a_missed_one_is_said(tmp_path):
    found = corpus(tmp_path, "x,1,4", "y,3,5", "x,3.2,3.8", "y,8.6,8.9").windows(1.0, 1.0)
    assert found.clips.label[1:5].tolist() == ["x", "x", "x, y", "y"]
    assert "no window is given: 1" in found.notes[-1]


def test_by_overlap_a_short_call_is_in_every_window_that_holds_half_of_it(tmp_path):
    found = corpus(tmp_path, "x,4.1,4.2").windows(3.0, 1.0, True)
    assert "".join(label[0] for label in found.clips.label) == "bbbxxxbbbb"


def test_by_overlap_repeats_stay_apart(tmp_path):
    found = corpus(tmp_path, "x,1,3.98", "x,4.02,7", "y,7,9").windows(1.0, 0.25, True)
    assert "".join(label[0] for label in found.clips.label[12:30]) == "xxxbbxxxxxxxxxxxyy"


def test_pieces_cover_a_long_clip_whole_and_leave_a_short_one_alone(tmp_path):
    pieces = windows.pieces(corpus(tmp_path, "x,1,8.5", "y,2,3").clips, 3.0)
    expected = [[0, 100, 400], [1, 200, 300], [0, 325, 625], [0, 550, 850]]
    assert pieces[["owner", "start", "stop"]].to_numpy().tolist() == expected


def test_mistakes_name_the_remedy(tmp_path):
    with pytest.raises(UserError, match=r"one class.*set config\.data\.hop_seconds"):
        job.prepare(config.load("thesis_raw"), corpus(tmp_path, "x,1,3"))
    with pytest.raises(UserError, match=r"Raise config\.data\.hop_seconds"):
        corpus(tmp_path, "x,1,3").windows(1.0, 1e-6)
    with pytest.raises(UserError, match="different values of fold"):
        corpus(tmp_path, "x,1,2,1", "x,3,4,2", header="path,label,start_s,end_s,fold").windows(
            1.0, 1.0
        )


def test_songs_are_left_out_one_at_a_time_and_their_windows_are_the_whole_files_samples(real_data):
    songs = dataset.Corpus(sources.find(real_data / "singing-voice/voice.csv"))
    changes = {"data.hop_seconds": 5.0, "data.sample_rate": 44_100, "data.clip_seconds": 1.0}
    changes["data.channel"] = 2
    ready = job.prepare(config.load("voice", changes), songs)
    sides = [[ready.clips.path[side].nunique() for side in fold[1:]] for fold in ready.folds]
    assert sides == [[4, 0, 1]] * 5 and ready.classes == ["background", "voice"]
    whole = soundfile.read(ready.clips.file[0], dtype="float32")[0][:, 1]
    for clip in ready.clips[:30].itertuples():
        np.testing.assert_allclose(
            ready.examples.waves[clip.Index], whole[clip.start : clip.stop], atol=1e-4
        )
