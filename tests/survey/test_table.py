import numpy as np
import openpyxl
import pandas as pd
import pytest

from jaxaudio.errors import UserError
from jaxaudio.survey import table

CLEAN = "path,start_s,end_s,label,score\na.wav,1.5,2,NA,0.25\nb é.wav,3,4.25,'=007,1\n"
RAVEN = "Selection\tView\tChannel\tBegin Time (s)\tEnd Time (s)\tLow Freq (Hz)\tHigh Freq (Hz)"


def read(tmp_path, content, name="t.csv"):
    (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return rows_of(tmp_path / name)


def rows_of(path):
    found = table.read(path)
    rows = found.rows.assign(path=found.named.path[found.rows.recording].to_numpy())
    return rows[["path", "start_s", "end_s", "label", "score"]].to_numpy().tolist()


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN,
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.encode("cp1252"),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", ";").replace("1.5", "1,5").replace(".25", ",25"),
        CLEAN.replace(",", ", "),
        CLEAN.replace("0.25", "25%"),
        "My owls\n\n" + CLEAN.replace("path,start_s", "Path,Start_S"),
        CLEAN.replace("\nb", "\n,,,,\n\npath,start_s,end_s,label,score\nb"),
        CLEAN.replace("score\n", "score,notes\n"),
        CLEAN.replace("\n", ",NA\n").replace("score,NA", "score,low_hz"),
    ],
)
def test_a_table_is_read_however_it_was_saved(saved, tmp_path):
    assert read(tmp_path, saved) == [["a.wav", 1.5, 2, "NA", 0.25], ["b é.wav", 3, 4.25, "=007", 1]]


def test_a_workbook_is_read(tmp_path):
    book = openpyxl.Workbook()
    for row in [["Owls"], CLEAN.split()[0].split(","), ["a.wav", 1.5, 2, 7, 0.25]]:
        book.active.append(row)
    book.save(tmp_path / "t.xlsx")
    assert rows_of(tmp_path / "t.xlsx") == [["a.wav", 1.5, 2, "7", 0.25]]


def test_birdnets_times_are_within_each_recording(tmp_path):
    header = f"{RAVEN}\tCommon Name\tSpecies Code\tConfidence\tBegin Path\tFile Offset (s)\n"
    rows = ["1\tS\t1\t63\t66\t0\t15000\tWren\twinwre\t0.8\tC:\\b.wav\t3\n"]
    rows += ["2\tS\t1\t0\t3\t0\t15000\tnocall\tnocall\t1.0\tC:\\c.wav\t0\n"]
    assert read(tmp_path, "".join([header, *rows]), "t.txt") == [["C:\\b.wav", 3, 6, "Wren", 0.8]]
    assert len(table.read(tmp_path / "t.txt").named) == 2


def test_a_folder_of_birdnets_tables_names_its_silent_recordings_too(tmp_path):
    header = "Start (s);End (s);Scientific name;Common name;Confidence\n"
    (tmp_path / "a.BirdNET.results.csv").write_text(header)
    (tmp_path / "b.BirdNET.results.csv").write_text(header + "3;6;Strix aluco;Tawny Owl;0.5\n")
    assert rows_of(tmp_path) == [["b", 3, 6, "Tawny Owl", 0.5]]
    assert table.read(tmp_path).named.path.tolist() == ["a", "b"]


def test_background_windows_are_no_detections_but_show_the_length(tmp_path):
    assert len(read(tmp_path, CLEAN + "a.wav,2,9,background,0.9\n")) == 2
    named = table.read(tmp_path / "t.csv").named
    np.testing.assert_array_equal(named.end_s, [9, 4.25])
    assert pd.isna(named.number).all()


@pytest.mark.parametrize(
    "old,new,message",
    [
        ("0.25", "high", "line 2: score is not a number"),
        ("0.25", "25", "line 2: its score is not between"),
        ("3,4.25", "5,4.25", "line 3: it starts before 0, or after"),
        ("'=007", "na", "in two letter cases"),
        ("NA", "", "line 2: it has no label"),
        ("1.5", "1,5", "line 2: its cells do not fit"),
        ("label", "what", "no column label"),
        ("score", "x", "no header with a start, an end and a score"),
        ("b é", '"b', "Check its quotes"),
    ],
)
def test_a_slip_is_named(old, new, message, tmp_path):
    with pytest.raises(UserError, match=message):
        read(tmp_path, CLEAN.replace(old, new))
