import shutil

import numpy as np
import pytest
import soundfile

from jaxaudio.data import dataset, sources
from jaxaudio.errors import UserError

HEAD = "Selection\tView\tBegin Time (s)\tEnd Time (s)\tSpecies"
CLEAN = [["a.wav", "007", 0.5, 1.25], ["a.wav", "=é/<", 1.0, 2.0]]


@pytest.fixture
def folder(tmp_path):
    soundfile.write(tmp_path / "a.wav", np.linspace(0, 1, 300), 100)
    return tmp_path


def rows(data):
    clips = dataset.Corpus(sources.find(data)).clips
    return (
        clips.assign(a=clips.start / 100, b=clips.stop / 100)[["path", "label", "a", "b"]]
        .to_numpy()
        .tolist()
    )


@pytest.mark.parametrize(
    "name,text,encoding",
    [
        ("a.csv", '"5e-1","1.25","007"\n1,2,=é/<', "utf-8"),
        ("a.txt", "0.5\t1.25\t007\n1\t2\t=é/<\n", "utf-8"),
        (
            "A_labels.TXT",
            "My labels\r\n0,5\t1,25\t007\r\n\\\t-1\t-1\r\n\r\n1\t2\t=é/<\t0.9",
            "cp1252",
        ),
        (
            "a.Table.1.selections.txt",
            f"{HEAD}\t\n1\tWaveform 1\t0.5\t1.25\t007\n"
            "1\tSpectrogram 1\t0.5\t1.25\t007\n2\tx\t1\t2\t=é/<",
            "utf-16",
        ),
        (
            "tables/a.csv",
            "Site 4\n\nCALL;end time (s);BEGIN TIME (S)\n007;1,25;0,5\n;;\n=é/<;2;1",
            "utf-8-sig",
        ),
    ],
)
def test_tables_as_people_save_them_give_the_clean_result(folder, name, text, encoding):
    (folder / name).parent.mkdir(exist_ok=True)
    (folder / name).write_bytes(text.encode(encoding))
    (folder / "CONFIG.TXT").write_text("Gain\t: Medium")
    assert rows(folder) == CLEAN


def test_one_table_of_many_files_with_another_computers_paths(folder):
    for site in ("x", "y"):
        (folder / site).mkdir()
        shutil.copy(folder / "a.wav", folder / site / "B.WAV")
    lines = ["1\t\t0.5\t1\tNA\tC:\\sd\\y\\b.wav\t0.5", "2\t\t5.5\t6.5\towl\tC:\\sd\\x\\b.wav\t2.5"]
    (folder / "all.txt").write_text("\n".join([f"{HEAD}\tBegin Path\tFile Offset (s)", *lines]))
    expected = [["y/B.WAV", "NA", 0.5, 1.0], ["x/B.WAV", "owl", 2.5, 3.0]]
    assert rows(folder) == rows(folder / "all.txt") == expected
    assert "without annotations: 1 (a.wav)" in sources.find(folder).notes[1]


def test_an_empty_table_is_background_and_unnamed_labels_are_one_class(folder):
    for name, text in {"a": "1\t1\n", "b": "", "c": HEAD}.items():
        soundfile.write(folder / f"{name}.wav", np.ones(300), 100)
        (folder / f"{name}.txt").write_text(text)
    assert rows(folder) == [
        ["a.wav", "event", 1, 1.01],
        *([f"{n}.wav", "background", 0, 3] for n in "bc"),
    ]


@pytest.mark.parametrize(
    "name,text,message",
    [
        ("a.txt", "1\t2\tx\n7\t8\tx", r"a.txt, line 2\) lasts 3 s"),
        ("a.txt", "1\t2\tx\n2\t1\tx", "a.txt, line 2: the times"),
        ("a.txt", "1\t2\tx\n2\t3\t", r"a.txt, line 2\) has no label"),
        ("a.txt", "1\t2\tx\n2 3 x", "a.txt, line 2 is not a start"),
        ("a.txt", "n/a\t2\tx\n2\t3\tx", "a.txt, line 1: the times"),
        ("b.txt", f"{HEAD}\n1\t\t1\t2\tx", "b.txt has no recording"),
        ("a.txt", HEAD, "mark no sound"),
        (
            "a.txt",
            "Begin Time (s)\tEnd Time (s)\tSex\tCall\n1\t2\tm\tx",
            "several columns.*sex, call",
        ),
        (
            "t.txt",
            f"{HEAD}\tBegin File\n1\t\t1\t2\tx\ta.wav\n2\t\t4\t5\tx\tb.wav",
            "no File Offset",
        ),
    ],
)
def test_a_mistake_names_its_file_row_and_cause(folder, name, text, message):
    (folder / name).write_text(text)
    with pytest.raises(UserError, match=message):
        rows(folder)


def test_a_log_of_numbers_does_not_make_class_folders_annotated(tmp_path, write_tones):
    (write_tones(tmp_path, clips=1) / "weather.txt").write_text("1\t20.5\n2\t21.0")
    assert sources.find(tmp_path).clips.label.tolist() == ["high", "low"]


def test_birdnets_folder_names(tmp_path, write_tones):
    meanings = {
        "owl": ("owl",),
        "owl,wren": ("owl", "wren"),
        "Noise": (),
        "-owl": (),
        "-1": ("-1",),
    }
    meanings |= {"Warbler, Pine": ("Warbler, Pine",)}
    clips = sources.find(write_tones(tmp_path, meanings, clips=1)).clips
    assert dict(zip(clips.path.str.removesuffix("/0.wav"), clips.sounds, strict=True)) == meanings


def test_a_clip_listed_under_two_labels_has_both(folder):
    (folder / "clips.csv").write_text("path,label,start_s\na.wav,y,\na.wav,x,\na.wav,noise,1")
    assert sources.find(folder).clips.label.tolist() == ["x, y", "background"]


def test_real_tables(real_data, tmp_path):
    clips = sources.find(real_data / "field-files/audacity").clips
    assert len(clips) == 18 and set(clips.label) == {"CRER", "SP"}
    raven, name = real_data / "field-files/raven", "Recording_1_Segment_07"
    shutil.copy(raven / f"{name}-snippet.wav", tmp_path / f"{name}.wav")
    table = shutil.copy(raven / f"{name}.Table.1.selections.txt", tmp_path)
    assert len(sources.find(tmp_path).clips) == len(open(table).readlines()) - 1  # noqa: PTH123, SIM115
    with pytest.raises(UserError, match="lasts 10 s"):
        rows(tmp_path)
