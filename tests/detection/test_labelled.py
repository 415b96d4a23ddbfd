import numpy as np
import pandas as pd
import pytest

from jaxaudio.detection import labelled
from jaxaudio.errors import UserError


def rows(*each, **columns):
    """Each is a file, a start, a stop and a label, in a recording of 1000 samples."""
    table = pd.DataFrame(each, columns=["path", "start", "stop", "label"])
    same = dict.fromkeys(["file", "file_digest", "origin", "group"], table.path)
    sounds = [() if label in ("noise", "?") else (label,) for label in table.label]
    table = table.assign(**same, sample_rate=100, frames=1000, channel=0, unsure=table.label == "?")
    return table.assign(sounds=sounds, **columns)


def test_a_single_recording_is_split_in_the_pauses_between_its_calls():
    marks = [("a", start, start + 30, "owl") for start in range(50, 950, 100)] + [
        ("a", 300, 420, "?")
    ]
    (stretches, marks), folds, rule = labelled.split(labelled.of(rows(*marks, annotated=True)), 3)
    assert stretches[["start", "stop", "part"]].to_numpy().tolist() == [
        [0, 315, 0],
        [315, 615, 1],
        [615, 1000, 2],
    ]
    assert marks[~marks.unsure].stretch.tolist() == [0] * 3 + [1] * 3 + [2] * 3
    assert marks[marks.unsure].stretch.tolist() == [0, 1] and "time" in rule
    assert [fold.train for fold in folds] == [[1, 2], [0, 2], [0, 1]]


@pytest.mark.parametrize("seed", range(10))
def test_groups_stay_whole_and_every_part_has_calls_and_background(seed):
    rng = np.random.default_rng(seed)
    clips = [(f"{n}", 0, 1000, rng.choice(["a", "b", "noise"])) for n in range(40)]
    given = rows(*clips, group=rng.integers(rng.integers(2, 12), size=40))
    own, folds, _ = labelled.split(labelled.of(given, rows(("long", 0, 1000, "noise"))), 5)
    stretches, parts = own.stretches, {fold.test for fold in folds}
    assert (stretches[stretches.kind == "clip"].groupby("group").part.nunique() == 1).all()
    assert {*own.calls.part} == parts == {*stretches.part[stretches.path == "long"]}
    assert (stretches.stop - stretches.start).sum() == 41_000


def test_with_a_split_column_the_test_rows_neither_train_nor_set_thresholds():
    clips = [(f"{n}", 0, 1000, "owl") for n in range(8)]
    given = rows(*clips, split=["train"] * 6 + ["test"] * 2)
    (stretches, _), folds, _ = labelled.split(
        labelled.of(given, rows(("long", 0, 1000, "noise"))), 3
    )
    assert stretches.path[stretches.part == folds[-1].test].tolist() == ["6", "7"]
    assert folds[-1].name == "1" and all(folds[-1].test not in fold.train for fold in folds)


def test_a_call_on_another_channel_is_not_background_on_this_one():
    given = rows(("a", 0, 9, "owl"), ("a", 50, 59, "owl"), annotated=True, channel=[1, 2])
    assert labelled.of(given).marks.unsure.tolist() == [False, True, True, False]


def test_one_call_cannot_both_train_and_test():
    with pytest.raises(UserError, match="two calls or more"):
        labelled.split(labelled.of(rows(("a", 0, 9, "owl"), ("b", 0, 9, "noise"))), 5)


def test_classes_that_each_lie_in_one_recording_are_split_in_time():
    marks = [(f, at, at + 30, f + "ab"[at % 200 > 99]) for f in "xy" for at in range(50, 950, 100)]
    own, _, rule = labelled.split(labelled.of(rows(*marks, annotated=True)), 4)
    assert "time" in rule and own.calls.groupby("label").part.nunique().min() > 1


def test_a_reviewed_recording_is_background_but_for_the_rows_that_may_be_calls():
    said = rows(("a", 100, 130, "owl"), ("a", 300, 330, "noise"), ("a", 500, 530, "?"))
    stretches, marks = labelled.of(said.assign(reviewed=True, rejected=[None, "owl", None]))
    assert stretches[["kind", "stop"]].to_numpy().tolist() == [
        ["clip", 130],
        ["rejected", 330],
        ["unlabelled", 1000],
    ]
    assert marks.start.tolist() == [100, 500] and marks.unsure.all()


@pytest.mark.parametrize("lengths,kind", [([30, 32, 41, 30], "event"), ([30, 30, 30, 9], "clip")])
def test_confirmed_events_keep_their_bounds_and_windows_are_searched_for_calls(lengths, kind):
    said = rows(*[("a", 100 * n, 100 * n + own, "owl") for n, own in enumerate(lengths)])
    assert {*labelled.of(said.assign(reviewed=True, rejected=None)).calls.kind} == {kind}
