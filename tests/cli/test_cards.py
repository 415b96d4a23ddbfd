"""`predict` on files as they come from the field, and on one card after another."""

import json
import os
import shutil

import numpy as np
import pandas as pd
import pytest

from jaxaudio import api
from jaxaudio.data import audio, sources
from tests.cli.commands import digests, jaxaudio
from tests.data.encoding import add_guano, calls, claim_flac_length, encode, write

pytestmark = [pytest.mark.learns, pytest.mark.slow]
BOTH = [("low", 2, 3), ("high", 6, 7)]


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """Its clips are listed in a table, where `noise` must be background as it is for a folder."""
    home, rng, rows = tmp_path_factory.mktemp("home"), np.random.default_rng(0), []
    for label, hz in (("low", 1000), ("high", 3000), ("noise", 0)):
        for i in range(12):
            events = [(0, hz * rng.uniform(0.96, 1.04))] if hz else []
            wave = calls(seconds=1, events=events, seed=hz + i, level=rng.uniform(0.12, 0.36))
            rows.append(f"{write(home / f'{label}{i}.wav', wave).name},{label}")
    (home / "clips.csv").write_text("\n".join(["path,label", *rows]))
    keys = {"num_seeds": 1, "data.num_folds": 2, "train.epochs": 40, "model.depth": 2}
    options = [f"--config.{key}={value}" for key, value in keys.items()]
    assert jaxaudio("train", home, "--config=scratch", *options, "--workdir", home / "run") == 0
    return home / "run"


@pytest.fixture
def card(tmp_path):
    (tmp_path / "sd").mkdir()
    return tmp_path / "sd"


@pytest.fixture
def predict(run, card, tmp_path):
    """Runs the command on the card, and returns its table."""

    def command(*options, on=card, status=0):
        output = tmp_path / "found.csv"
        assert jaxaudio("predict", run, on, "--rows=events", *options, "--output", output) == status
        return pd.read_csv(output)

    return command


def events(rows):
    return [*zip(rows.label, rows.start_s.round(), rows.end_s.round(), strict=True)]


STEREO = {
    "reversed": lambda wave, hiss: [wave, -wave + hiss / 10],
    "spaced": lambda wave, hiss: [wave, np.roll(wave, 8)],
    "dead": lambda wave, hiss: [0 * wave, wave],
    "hissing": lambda wave, hiss: [30 * hiss, wave],
    "a call on each": lambda wave, hiss: [
        calls(events=[(2, 1000)]),
        calls(events=[(6, 3000)], seed=1),
    ],
}


@pytest.mark.parametrize("kind", STEREO)
def test_calls_are_found_between_any_two_microphones(kind, card, predict):
    write(card / "a.wav", np.transpose(STEREO[kind](calls(), calls(events=(), seed=1))))
    assert events(predict()) == BOTH


def test_the_user_may_pick_a_channel(card, predict, capsys):
    write(card / "a.wav", np.transpose(STEREO["a call on each"](None, None)))
    write(card / "b.wav", calls())
    assert events(predict("--channel=2")) == BOTH[1:] + BOTH
    predict("--channel=0", status=2)
    assert "count from 1" in capsys.readouterr().err


def test_videos_and_damaged_files_are_heard_and_the_rest_is_named(card, predict, capsys):
    encode(card / "a.MP4", calls(), 16_000, "aac", video=True)
    claim_flac_length(write(card / "b.flac", calls()), 320_000)
    write(card / "c.wav", 1e38 * calls(), 16_000, "FLOAT")
    (card / "d.zip").touch()
    assert events(predict(status=1)) == BOTH * 2
    out, err = capsys.readouterr()
    assert "files that are not audio: 1" in out and "d.zip" in out and "Skipped 1 of 3" in out
    assert "b.flac is cut off" in err and "c.wav has samples that are NaN, infinite or far" in err


def test_a_time_expanded_file_has_its_true_pitch_and_clock(run, card, predict, tmp_path):
    lines = "TE: 10", "Timestamp: 2024-06-01T22:00:00+02:00", "Serial: A7", "Loc Position: 1.5 -2"
    add_guano(write(card / "a.wav", calls(160_000)), *lines)
    write(card / "5678.230630120000.wav", calls())
    rows = predict()
    assert events(rows) == BOTH * 2
    assert rows.time.str[:19].tolist()[1:3] == ["2023-06-30 12:00:06", "2024-06-01 22:00:02"]
    about = rows[["zone", "recorder", "latitude", "longitude"]].fillna("").to_numpy().tolist()
    assert about[1:3] == [["", "5678", "", ""], ["UTC+02:00", "A7", 1.5, -2]]
    labels = tmp_path / "a.txt"
    options = "--rows=events", "--format=audacity", "--output", labels
    assert jaxaudio("predict", run, card / "a.wav", *options) == 0
    assert labels.read_text().startswith("20.0000000\t30.0000000\tlow")  # As Audacity plays it.


@pytest.mark.parametrize("name", ["a.wav", "b.wav"])
def test_a_second_card_adds_its_rows_even_with_the_same_name_size_and_time(name, card, predict):
    os.utime(write(card / "a.wav", calls()), (0, 0))
    predict()
    (card / "a.wav").unlink()
    os.utime(write(card / name, calls(events=[(4, 3000)])), (0, 0))
    for _ in range(2):
        rows = predict()
        assert events(rows) == [*BOTH, ("high", 4, 5)]
    assert rows.recording.tolist() == [1, 1, 2] if name == "a.wav" else "recording" not in rows
    page = (card.parent / "found.review.html").read_text("utf-8")
    assert page.count("<audio") == 1  # The first card's rows must not play the second's sound.
    write(card / "a.wav", calls())
    assert events(predict()) == [*BOTH, ("high", 4, 5)]


@pytest.mark.parametrize("form,name", [("raven", "found.txt"), ("audacity", "labels")])
def test_ravens_and_audacitys_tables_grow_too_and_are_not_taken_for_truth(run, card, form, name):
    for hz in (1000, 3000):
        write(card / "a.wav", calls(events=[(2, hz)]))
        options = "--rows=events", "--format", form, "--output", card / name
        assert jaxaudio("predict", run, card, *options) == 0
    tables = [card / name] if form == "raven" else sorted((card / name).iterdir())
    lines = [line for path in tables for line in path.read_text().splitlines()]
    assert sorted(line.split("\t")[-1] for line in lines[-2:]) == ["high", "low"]
    with pytest.raises(ValueError, match="no class folders"):
        sources.find(card)


def test_an_audacity_file_keeps_its_place_and_is_never_anothers(run, card, tmp_path):
    cards = [["d1/a.wav", "d1/a (2).wav"], ["d2/b.wav"], ["d1/a.wav"], ["d1/a.wav"]]
    for seed, names in enumerate(cards):
        shutil.rmtree(card)
        for name in names:
            write(card / name, calls(seconds=1, events=(), seed=[seed, len(name)]))
        assert jaxaudio("predict", run, card, "--format=audacity", "--output", tmp_path / "o") == 0
    want = ["a (2).txt", "a.txt", "d1/a (2).txt", "d1/a.txt", "d2/b.txt"]
    assert sorted(path.as_posix() for path in digests(tmp_path / "o")) == want


def test_a_recording_that_is_moved_tagged_or_completed_is_not_counted_twice(card, predict):
    content = write(card / "a.wav", calls()).read_bytes()
    (card / "a.wav").write_bytes(content[: len(content) // 2])
    assert events(predict()) == BOTH[:1]
    (card / "a.wav").write_bytes(content[: len(content) // 2].ljust(len(content), b"\0"))
    assert len(predict().query("start_s < 4")) == 1
    (card / "a.wav").write_bytes(content)
    assert events(predict()) == BOTH
    add_guano(card / "a.wav", "Species Manual ID: Myosod")
    assert events(predict()) == BOTH
    rows = predict(on=card.rename(card.with_name("archive")))
    assert events(rows) == BOTH and rows.path.str.endswith("archive/a.wav").all()


def test_a_copy_beside_its_original_is_listed_and_pointed_out(card, predict, capsys):
    shutil.copy(write(card / "a.wav", calls()), card / "b.wav")
    assert events(predict()) == BOTH * 2 and "has the same sound as" in capsys.readouterr().err


def test_a_finished_recording_is_not_read_through_again(card, predict, monkeypatch):
    write(card / "a.wav", calls())
    predict()
    monkeypatch.delattr(audio, "digest")
    assert events(predict()) == BOTH


@pytest.mark.parametrize("damaged", ["rows/*", "recordings.jsonl", "batch.json"])
@pytest.mark.parametrize("how", ["zeroed", "cut", "deleted"])
def test_a_damaged_record_never_shortens_the_table(damaged, how, card, predict, tmp_path, capsys):
    write(card / "a.wav", calls())
    predict()
    (card / "a.wav").unlink()
    write(card / "b.wav", calls(seed=1))
    (path,) = (tmp_path / "found.csv.parts").glob(damaged)
    content = path.read_bytes()
    path.write_bytes(content[:9] + (bytes(9) + content[18:] if how == "zeroed" else b""))
    if how == "deleted":
        path.unlink()
    assert events(predict(status=2)) == BOTH and path.name in capsys.readouterr().err
    if damaged == "rows/*":
        write(card / "a.wav", calls())
        assert events(predict()) == BOTH * 2


def test_the_review_page_counts_every_window_that_reaches_a_threshold(run, card, tmp_path):
    write(card / "a.wav", calls())
    assert jaxaudio("predict", run, card, "--threshold=0", "--output", tmp_path / "a.csv") == 0
    assert len(pd.read_csv(tmp_path / "a.csv")) == 10
    assert (tmp_path / "a.review.html").read_text("utf-8").count("<td>10</td>") == 2


def test_a_detection_on_an_unsure_stretch_is_neither_right_nor_wrong(run, card):
    write(card / "a.wav", calls(events=[(2, 1000), (6, 1000)]))
    (card / "a.txt").write_text("2\t3\tlow\n6\t7\t?")
    found = api.evaluate(api.load_run(run), card).events.loc["low"]
    assert found.tolist() == [1, 1, 1, 1, 1, 0]


def test_inspect_objects_to_one_class_and_keeps_its_page_without_a_cache(card, monkeypatch, capsys):
    for i in range(2):
        write(card / f"owl/{i}.wav", calls(seconds=1, events=(), seed=i))
    (card / "cache").touch()
    monkeypatch.setenv("JAXAUDIO_CACHE", str(card / "cache"))
    assert jaxaudio("inspect", card) == 0
    out = capsys.readouterr().out
    assert "'owl', the only class" in out and os.path.isfile(out.split()[-1])  # noqa: PTH113
    assert jaxaudio("inspect", card, "--json") == 0
    assert json.loads(capsys.readouterr().out)["left_out"] == {
        "files that are not audio": ["cache"]
    }
    assert len(digests(card)) == 3
