import pandas as pd
import pytest

from jaxaudio.data import table
from jaxaudio.errors import UserError

CLEAN = "path,label,group,start_s\na.wav,mésange,7,0.5\nb.wav,NA,ann,\n"
WANT = {
    "path": ["a.wav", "b.wav"],
    "label": ["mésange", "NA"],
    "group": ["7", "ann"],
    "start_s": [0.5, float("nan")],
}


def read(tmp_path, content):
    path = tmp_path / "clips.csv"
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return table.read(path).reset_index(drop=True)


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.replace(",", ";").replace("0.5", "0,5"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " , "),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", "\n,,,\n\n"),
        CLEAN.replace("\n", ",,\n"),
        CLEAN.replace("path,label", '"Path","LABEL"'),
        CLEAN.replace("é", "e\N{COMBINING ACUTE ACCENT}"),
        CLEAN.replace(",7,", ",007,").replace("ann", "Ann"),
        CLEAN.replace(",7,", ",7.0,"),
        CLEAN.replace("b.wav", "path,label,group,start_s\nb.wav"),
        CLEAN.replace("start_s", "Start (s)"),
        "Spring survey, 2024\n\n" + CLEAN,
        "sep=;\n" + CLEAN.replace(",", ";"),
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.encode("cp1252"),
    ],
)
def test_a_table_as_people_save_it_reads_like_the_clean_one(tmp_path, content):
    pd.testing.assert_frame_equal(read(tmp_path, content), pd.DataFrame(WANT))


@pytest.mark.parametrize(
    "content,message",
    [
        ("", "no header"),
        ("file,species\na.wav,x\n", "no header that names the columns path and label"),
        ("path,label\n", "lists no clips"),
        ("path,label,label\na,b,c\n", "two columns named label"),
        ("path,label,Group ID\na,b,c\n", "group_id, but none named group"),
        ("path,label,start\na,b,1\n", "start, but none named start_s"),
        ("path,label\na.wav,\n", "line 2: label is ''. Fill it in"),
        ("path,label,group\na,x,1\nb,x,\n", "line 3: group is ''"),
        ("path,label\na.wav,tit, great\n", "line 2: there are more cells"),
        ('path,label\na.wav,"tit\nb.wav,x\n', "line 2.*quotes"),
        ("path,label,split\na,x,holdout\n", "Write train, validation or test"),
        ("path,label,start_s\na,x,1:30\n", "line 2: start_s is '1:30'"),
        ("path,label,fold\na,x,1\nb,x,n/a\n", "line 3: fold is 'n/a'"),
    ],
)
def test_an_ambiguous_table_is_refused_with_its_cause(tmp_path, content, message):
    with pytest.raises(UserError, match=f"clips.csv.*{message}"):
        read(tmp_path, content)


def test_a_little_chinese_in_utf_8_is_not_taken_for_another_encoding(tmp_path):
    labels = ["磋哗焊奥磋哗焊"] * 6 + ["great tit"] * 6
    rows = [f"recordings/site{i}/{i}.wav,{label},site{i}" for i, label in enumerate(labels)]
    assert read(tmp_path, "\n".join(["path,label,group", *rows])).label.tolist() == labels
