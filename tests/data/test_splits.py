import itertools

import numpy as np
import pandas as pd
import pytest

from jaxaudio.data import splits
from jaxaudio.errors import UserError


def table(label, group, **columns):
    paths = [f"{i}.wav" for i in range(len(label))]
    return pd.DataFrame({"path": paths, "label": list(label), "group": list(group), **columns})


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("rule", ["fold", "split", None])
def test_no_group_is_on_two_sides_even_if_the_data_ask_for_it(seed, rule):
    rng = np.random.default_rng(seed)
    clips = table(rng.choice(list("abc"), 200), rng.integers(0, 150, 200))
    if rule:
        values = {"fold": ["1", "2", "3"], "split": ["train", "train", "validation", "test"]}
        clips[rule] = rng.choice(values[rule], 200)
    folds = splits.make(clips, validation_fraction=0.2).folds
    for fold in folds:
        for a, b in itertools.combinations(fold[1:], 2):
            assert len(a) and len(b)
            assert set(clips.group[a]).isdisjoint(clips.group[b])
    tested = sorted(np.concatenate([fold.test for fold in folds]))
    assert tested == list(clips.index[clips.split == "test"] if rule == "split" else clips.index)


def test_made_folds_are_stratified():
    clips = table("a" * 10 + "b" * 40, range(50))
    for fold in splits.make(clips).folds:
        assert clips.label[fold.test].value_counts().to_dict() == {"a": 2, "b": 8}


def test_a_fold_column_comes_before_a_split_column_and_sorts_as_numbers():
    made = splits.make(table("abab", range(4), fold=["10", "10", "9", "9"], split="train"))
    assert [(fold.name, fold.test.tolist()) for fold in made.folds] == [
        ("9", [2, 3]),
        ("10", [0, 1]),
    ]


def test_clips_withheld_from_training_are_reported():
    made = splits.make(table("abaab", [0, 1, 2, 2, 3], split=["train"] * 3 + ["test"] * 2))
    assert made.folds[0].train.tolist() == [0, 1]
    assert "1, such as 2.wav" in made.notes[0]


@pytest.mark.parametrize(
    "clips,message",
    [
        (table("aaaaabbbbb", [0, 1, 2, 3, 4] + [5] * 5), "'b'.* 1 independent group"),
        (table("aab", range(3), fold=["1", "2", "2"]), "'b' has no clip to train on in fold 2"),
        (table("ab", range(2), fold="1"), "only one value"),
        (table("ab", range(2), split="train"), "both train and test"),
    ],
)
def test_impossible_splits_are_named(clips, message):
    with pytest.raises(UserError, match=message):
        splits.make(clips)


def test_smaller_samples_are_nested_balanced_and_spread_over_groups():
    clips = table("ab" * 100, np.repeat(range(10), 20))
    whole, half, tenth = (splits.make(clips, train_fraction=f).folds[0] for f in (1.0, 0.5, 0.1))
    assert set(tenth.train) < set(half.train) < set(whole.train)
    assert tenth.test.tolist() == whole.test.tolist()
    assert clips.iloc[tenth.train].groupby(["label", "group"]).size().tolist() == [1] * 16


@pytest.mark.parametrize("labels,count", [("aaaaaaaabb", 5), ("aabbbcc", 3)])
def test_a_rare_class_is_tested_and_trained_on_in_every_fold(labels, count):
    clips = table(labels, range(len(labels)))
    folds = splits.make(clips).folds
    assert len(folds) == count and sum(len(fold.test) for fold in folds) == len(labels)
    assert all(set(clips.label[fold.train]) == set(labels) for fold in folds)


def test_a_class_in_one_annotated_recording_is_noted_but_one_recording_is_refused():
    made = splits.make(table("abcabb", [0, 0, 0, 1, 1, 1]), windows=True)
    assert len(made.folds) == 2 and "against them: c." in made.notes[0]
    with pytest.raises(UserError, match="only independent recording"):
        splits.make(table("abab", [0] * 4), windows=True)
