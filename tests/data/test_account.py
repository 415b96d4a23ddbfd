"""A folder is read one way, says which, and names what it left out."""

import os

import numpy as np
import openpyxl
import pytest

from jaxaudio.data import dataset, sources
from jaxaudio.errors import UserError
from tests.data.encoding import add_guano, calls, write
from tests.data.test_sources import touch

RAVEN = "Selection\tView\tChannel\tBegin Time (s)\tEnd Time (s)"
CLIPS = [f"{label}/{i}{label}.wav" for label in ("high", "low") for i in range(4)]
SITES = [f"{site}/r{i}.wav" for site in ("siteA", "siteB") for i in range(2)]


def put(root, **tables):
    for name, text in tables.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text, "utf-8")
    return root


def marks(data, **options):
    clips = sources.find(data, **options).clips
    labels = clips.label.mask(clips.unsure, "?")
    return [*zip(clips.path, clips.start_s, clips.end_s, labels, strict=True)]


def one_table(root, text, name="a.txt"):
    return marks(put(touch(root, "a.wav"), **{name: text}))


def test_every_file_is_used_or_named_but_for_known_clutter(tmp_path):
    left_out = {
        "hidden files and folders": ["low/.old.wav"],
        "folders that jaxaudio wrote": ["run"],
        "recordings in no class folder": ["loose.wav"],
        "folders without audio": ["photos"],
        "tables that are not used": ["notes.txt"],
        "files that are not audio": ["low/a.zip", "photos/a.jpg"],
    }
    clutter = "low/._0low.wav", ".DS_Store", "__MACOSX/low/a.wav", "CONFIG.TXT", "low/Thumbs.db"
    touch(tmp_path, *CLIPS, "low/film.MP4", "low/.old.wav", "run/run.json", "loose.wav", *clutter)
    listing = sources.find(touch(tmp_path, "photos/a.jpg", "notes.txt", "low/a.zip"))
    assert sorted(listing.clips.path) == sorted([*CLIPS, "low/film.MP4"])
    assert listing.left_out == left_out
    assert listing.notes[0] == "Read as class folders: 9 recordings. Labels: high, low."
    assert "Left out, files that are not audio: 2 (low/a.zip, photos/a.jpg)." in listing.notes


def test_recordings_that_a_table_of_clips_does_not_list_are_named(tmp_path):
    put(touch(tmp_path, "a.wav", "b.wav", "c.wav"), **{"clips.csv": "path,label\na.wav,x\nb.wav,y"})
    assert sources.find(tmp_path).left_out == {"recordings that clips.csv does not list": ["c.wav"]}


@pytest.mark.parametrize(
    "text",
    [
        "Audiofilename,Starttime,Endtime,Q\n{0},2,3,POS\n{0},6,7,UNK\n",
        "start,end,label\n2,3,Q\n6,7,?\n",
        "Survey 4\n\nFile;Onset (s);Offset (s);Species\n{0};2,0;3,0;Q\n{0};6;7;Q?\n",
        "start_time\tduration\tcall\n2\t1\tQ\n6\t1\tnot annotated\n",
        "path,start_s,end_s,label,score,verdict\n{0},2,3,Q,0.9,Yes\n{0},6,7,Q,0.5,\n",
    ],
)
@pytest.mark.parametrize("suffix", [".csv", ".xlsx"])
def test_event_tables_in_site_folders_are_annotations(tmp_path, text, suffix):
    for path in SITES:
        own = text.format(path[6:])
        table = touch(tmp_path, path).joinpath(path).with_suffix(suffix)
        if suffix == ".csv":
            table.write_text(own)
            continue
        book, separator = openpyxl.Workbook(), next(mark for mark in "\t;," if mark in own)
        book.active.append(["Read me first"])
        sheet = book.create_sheet()
        for line in own.splitlines():
            sheet.append([float(c) if c.isdecimal() else c for c in line.split(separator)])
        book.save(table)
    assert marks(tmp_path) == [(p, *row) for p in SITES for row in [(2, 3, "Q"), (6, 7, "?")]]


def test_one_sheet_for_many_recordings_keeps_its_groups(tmp_path):
    rows = [f"{path.removesuffix('.wav')},1,2,owl,{path[:5]}" for path in SITES]
    put(touch(tmp_path, *SITES), **{"all.csv": "\n".join(["file,start,end,species,group", *rows])})
    for data in (tmp_path, tmp_path / "all.csv"):
        clips = sources.find(data).clips
        assert [*clips.path] == SITES and [*clips.group] == ["sitea"] * 2 + ["siteb"] * 2


def test_dcases_columns_are_classes(tmp_path):
    text = "Starttime,Endtime,Owl,Wren\n1,2,POS,NEG\n3,4,POS,POS\n5,6,NEG,UNK\n7,8,NEG,NEG"
    found = one_table(tmp_path, text, "a.csv")
    assert [label for *_, label in found] == ["Owl", "Owl, Wren", "?", "background"]


GUESSES = {
    "BirdNET_SelectionTable.txt": f"{RAVEN}\tCommon Name\tConfidence\tBegin Path\tFile Offset (s)\n"
    "1\tS\t1\t0\t1\tEngine\t0.4\tlow/0low.wav\t0",
    "low/0low.BirdNET.results.csv": "Start (s),End (s),Common name,Confidence,File\n",
    "low/0low.txt": "0.0\t3.0\tEngine\t0.4312\n",
    "low/1low.txt": "0.0000000\t1.0000000\tlow\n",
    "found.txt": f"{RAVEN}\tBegin Path\tFile Offset (s)\tScore\tAnnotation\n"
    "1\tS\t1\t0\t1\tlow/0low.wav\t0\t1.0000\thigh",
    "found.csv": "path,start_s,end_s,label,score\nlow/0low.wav,0,1,high,0.9",
}


@pytest.mark.parametrize("name", GUESSES)
def test_a_detectors_guesses_are_never_truth(tmp_path, name):
    listing = sources.find(put(touch(tmp_path, *CLIPS), **{name: GUESSES[name]}))
    assert [*listing.clips.label] == ["high"] * 4 + ["low"] * 4
    assert listing.left_out == {"tables of a detector's unconfirmed guesses": [name]}
    with pytest.raises(UserError, match=r"detector's guesses.*add a column verdict"):
        sources.find(tmp_path / name)


def test_verdicts_make_truth_of_guesses(tmp_path):
    verdicts = ["yes", "No", "unsure", "", "tit"]
    rows = [f"a.wav,{i},{i + 1},owl,0.5,{verdict}" for i, verdict in enumerate(verdicts)]
    put(
        touch(tmp_path, "a.wav"),
        **{"t.csv": "\n".join(["path,start_s,end_s,label,score,verdict", *rows])},
    )
    assert [row[3] for row in marks(tmp_path / "t.csv")] == ["owl", "background", "?", "?", "tit"]


def test_a_persons_confidence_is_not_a_detectors_score(tmp_path):
    text = f"{RAVEN}\tSpecies\tConfidence\n1\tS\t1\t1\t2\towl\t3\n2\tS\t1\t3\t4\towl\tlow"
    assert len(one_table(tmp_path, text)) == 2


def test_a_folder_that_can_be_read_two_ways_is_refused_until_the_user_says_which(tmp_path):
    put(touch(tmp_path, *CLIPS), **{"low/0low.txt": "0\t1\tx", "high/0high.txt": "0\t1\ty"})
    with pytest.raises(UserError, match=r"two ways.*high, low.*2 of its 8.*--read-as=folders"):
        sources.find(tmp_path)
    assert {*sources.find(tmp_path, "folders").clips.label} == {"high", "low"}
    annotated = sources.find(tmp_path, "annotations")
    assert {*annotated.clips.label} == {"x", "y"}
    assert len(annotated.left_out["recordings without annotations"]) == 6


def test_a_list_that_agrees_with_the_class_folders_is_just_named(tmp_path):
    text = "File name,Species,Duration\n0low.wav,Strix aluco,1.5\n1low.wav,,2\n0high.wav,Parus,1"
    put(touch(tmp_path, *CLIPS, "broken.xlsx"), **{"list.csv": text})
    assert sources.find(tmp_path).left_out == {
        "tables that are not used": ["broken.xlsx", "list.csv"]
    }


@pytest.mark.parametrize(
    "name,text",
    [
        ("list.csv", "filename,primary_label\n0low.wav,owl\n1low.wav,wren"),
        ("id.csv", "IN FILE,OFFSET,DURATION,MANUAL ID\n0low.wav,0,1,owl"),
        ("low/0low_by_ann.txt", "0.5\t1.0\towl"),
        ("Labels 1.txt", "0.5\t1.0\towl"),
        ("low/0low.TextGrid", 'File type = "ooTextFile"\nxmin = 0'),
        ("all.csv", "0low.wav,0.5,1.0,owl"),
    ],
)
def test_site_folders_do_not_become_classes_beside_a_table_that_cannot_be_used(
    tmp_path, name, text
):
    with pytest.raises(UserError, match=f"two ways: .*{name.replace('/', '.')}"):
        sources.find(put(touch(tmp_path, *CLIPS), **{name: text}))


@pytest.mark.parametrize(
    "name,text",
    [("all.csv", "path,start,end,label\nsiteB/x.wav,1,2,owl"), ("siteB/x.txt", "1\t2\towl")],
)
def test_a_mark_never_lands_on_another_sites_recording_of_its_name(tmp_path, name, text):
    put(touch(tmp_path, *SITES, "siteA/x.wav"), **{name: text})
    with pytest.raises(UserError, match="there is no recording"):
        sources.find(tmp_path, "annotations")


@pytest.mark.parametrize(
    "text,message",
    [
        ("start,end,Q\n1,2,POS\n3,4,POS?", r"line 3: Q is 'POS\?'"),
        ("id,from,to,species\n1,1.5,2.5,owl", "line 2 is not a start, an end and a label"),
        ("start_time,end_time,owl,wren\n0,3,-4.5,2.25", "a detector's scores"),
        ("start,end,label,score,verdict\n1,2,owl,0.5,x", "could be an answer or a label"),
        ("start,end,label\n,,owl\n,,noise\n1,2,owl", r"line 2\) has no times"),
    ],
)
def test_a_table_that_could_be_misread_is_refused(tmp_path, text, message):
    with pytest.raises(UserError, match=message):
        one_table(tmp_path, text, "a.csv")


MEANINGS = {
    "wren,robin": ("robin", "wren"),
    "wren,tit": ("tit", "wren"),
    "tit, owl": ("owl", "tit"),
    "-wren": (),
    "-heron": (),
    "Noise": (),
    "other": (),
    "wren?": (),
    "-1": ("-1",),
    "Warbler, Pine": ("Warbler, Pine",),
}


@pytest.mark.parametrize("form", ["folders", "table", "raven", "audacity"])
def test_a_label_means_the_same_wherever_it_stands(tmp_path, form):
    numbered = [*enumerate(MEANINGS)]
    if form == "folders":
        if os.name == "nt":
            pytest.skip("A folder's name cannot have a question mark")
        touch(tmp_path, *(f"{label}/a.wav" for label in MEANINGS))
    else:
        name, head, line = {
            "table": ("clips.csv", "path;label;start_s\n", "a.wav;{1};{0}\n"),
            "raven": ("a.txt", f"{RAVEN}\tSpecies\n", "1\tS\t1\t{0}\t{0}\t{1}\n"),
            "audacity": ("a.txt", "", "{0}\t{0}\t{1}\n"),
        }[form]
        put(touch(tmp_path, "a.wav"), **{name: head + "".join(line.format(*n) for n in numbered)})
    clips = sources.find(tmp_path).clips
    assert dict(zip(clips.written, clips.sounds, strict=True)) == MEANINGS
    assert [*clips.written[clips.unsure]] == ["wren?"]


@pytest.mark.parametrize(
    "columns,cells,label",
    [
        ("Length (frames)\tPeak Freq (Hz)", "17\t3000", "event"),
        ("Annotation\tLength (frames)\tCall", "\t17\thoot", "hoot"),
        ("Annotation\tSpecies", "song\towl", "owl"),
        ("Species\tSex\tRecording", "owl\tunk\tgood", "owl"),
        ("Call type (manual)\tTags", "hoot\t", "hoot"),
    ],
)
def test_ravens_label_is_never_a_measurement(tmp_path, columns, cells, label):
    assert one_table(tmp_path, f"{RAVEN}\t{columns}\n1\tS\t1\t1\t2\t{cells}")[0][3] == label


@pytest.mark.parametrize(
    "tables,message",
    [
        (["Species\tAnnotation\n{}\t\tsong"], "no labels in the column species, but text in ann"),
        (["Species\tAnnotation\n{}\towl\t", "Species\tAnnotation\n{}\t\tsong"], "b.wav.* no label"),
        (["Species\tAnnotation\n{}\towl\tsong", "Annotation\n{}\tsong"], "other tables use ann"),
        (["Species\n{}\towl", "Observer\n{}\tann"], "in the column observer"),
        (["Cluster\n{}\t17"], "could be labels or a measurement"),
    ],
)
def test_a_label_column_is_not_guessed_table_by_table(tmp_path, tables, message):
    for name, text in zip("ab", tables, strict=False):
        row = text.format("1\tS\t1\t1\t2")
        put(touch(tmp_path, f"{name}.wav"), **{f"{name}.txt": f"{RAVEN}\t{row}"})
    with pytest.raises(UserError, match=message):
        sources.find(tmp_path)


def test_quotes_do_not_swallow_a_selection(tmp_path):
    notes = ['"faint', "", 'about 5"']
    rows = [f"{i}\tS\t1\t{i}\t{i + 1}\t{note}\towl" for i, note in enumerate(notes)]
    assert len(one_table(tmp_path, "\n".join([f"{RAVEN}\tNotes\tSpecies", *rows]))) == 3
    with pytest.raises(UserError, match="line 2: a quote that opens here"):
        one_table(tmp_path, 'start,end,label\n0,1,"owl\n1,2,owl\n2,3,owl"', "a.txt")


def test_times_in_another_unit_are_refused(tmp_path):
    with pytest.raises(UserError, match="one start and one end in seconds"):
        one_table(tmp_path, "start_ms,end_ms,label\n100,200,owl", "a.csv")


def windows(folder):
    return dataset.Corpus(sources.find(folder)).windows(1.0, 1.0)


def test_an_unsure_stretch_is_neither_call_nor_background_but_a_mark_in_it_counts(tmp_path):
    write(tmp_path / "a.wav", calls())
    clips = windows(put(tmp_path, **{"a.txt": "2\t3\towl\n4.9\t9\tnot annotated\n6\t7\towl"})).clips
    assert [*clips.start // 16_000] == [0, 1, 2, 3, 6, 9]
    assert "".join(label[0] for label in clips.label) == "bbobob"


def test_ravens_channel_counts(tmp_path):
    left, right = (
        calls(seconds=4, events=[(1, 1000)]),
        calls(seconds=4, events=[(1, 3000), (3, 3000)]),
    )
    write(tmp_path / "a.wav", np.c_[left, right], 16_000, "FLOAT")
    rows = ["1\tS\t1\t1\t2\tlow", "2\tS\t2\t1\t2\thigh", "3\tS\t2\t3\t4\thigh"]
    cut = windows(put(tmp_path, **{"a.txt": "\n".join([f"{RAVEN}\tSpecies", *rows])}))
    # The last second of the left is left out, as the call on the right may be heard there too.
    assert "".join(label[0] for label in cut.clips.label) == "blb" + "bhbh"
    waves, _ = cut.decode(sample_rate=16_000, samples=16_000)
    np.testing.assert_allclose(waves.ravel(), np.r_[left[:48_000], right], atol=1e-6)


@pytest.mark.parametrize(
    "name,text",
    [("a.txt", "2\t3\tbat"), ("clips.csv", "path,label,start_s,end_s\na.wav,bat,.2,.3")],
)
def test_a_players_times_in_a_time_expanded_file_are_slow_and_start_s_is_true(tmp_path, name, text):
    add_guano(write(tmp_path / "a.wav", calls()), "TE: 10")
    (clip,) = dataset.Corpus(sources.find(put(tmp_path, **{name: text}))).clips.itertuples()
    assert (clip.start, clip.stop, clip.sample_rate) == (32_000, 48_000, 160_000)
