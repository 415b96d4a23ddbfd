"""Decides which clips train and which test, so that no group is ever on two sides."""

import warnings
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Int
from sklearn.model_selection import StratifiedGroupKFold

from jaxaudio.data import labels
from jaxaudio.errors import UserError, raise_all

Indices = Int[np.ndarray, " _"]
_NONE = np.zeros(0, int)


class Fold(NamedTuple):
    """Row numbers of the clips on each side."""

    name: str
    train: Indices
    validation: Indices
    test: Indices


class Splits(NamedTuple):
    """The folds, which rule made them, and anything surprising about them, in words."""

    folds: list[Fold]
    rule: str
    notes: list[str]


def make(
    clips: pd.DataFrame,
    *,
    num_folds: int = 5,
    validation_fraction: float = 0.0,
    train_fraction: float = 1.0,
    clips_per_class: int | None = None,
    windows: bool = False,
    like: tuple[pd.DataFrame, Sequence[Fold]] | None = None,
) -> Splits:
    """Follows a `fold` column, else a `split` column, else makes stratified folds.

    Args:
        clips: `label` and `group` for each clip, and maybe `fold` or `split`.
        num_folds: How many folds to make, if the clips do not say.
        validation_fraction: About how much of each training side to set aside, unless a `split`
            column already does.
        train_fraction: How much of each class's remaining training clips to keep.
        clips_per_class: And the most of those to keep.
        windows: Whether the clips are windows of whole recordings. Nobody chose what those hold,
            so a class that some fold cannot train on is noted, and not refused.
        like: The same data, perhaps cut into other windows, and its folds, which these follow.
    """
    followed = _followed(clips, *like, windows) if like else None
    if "fold" in clips:
        asked, rule = _given_folds(clips.fold), "the data's own folds"
    elif "split" in clips:
        asked, rule = _given_split(clips.split), "the data's own split"
    else:
        asked = followed or _stratified_folds(clips, num_folds, windows)
        rule = f"{len(asked)} stratified folds"

    groups = clips.group.to_numpy()
    folds = [_separate(fold, groups) for fold in asked]
    withheld = [np.setdiff1d(a.train, b.train) for a, b in zip(asked, folds, strict=True)]
    notes = []
    if len(rows := np.unique(np.concatenate(withheld))):
        notes.append(
            f"Clips kept out of training because their group is also held out: {len(rows)}, "
            f"such as {clips.path.iloc[rows[0]]}."
        )
    if not windows:
        _check_classes(clips, folds, rule)
    if followed and not len(folds[0].validation):
        folds = [
            _separate(fold._replace(validation=own.validation), groups)
            for fold, own in zip(folds, followed, strict=True)
        ]
    elif validation_fraction and not len(folds[0].validation):
        folds = [_with_validation(fold, clips, validation_fraction) for fold in folds]
        if not windows:
            _check_classes(clips, folds, f"{rule} and config.data.validation_fraction")
    if unseen := sorted({label for _, label in _untrained(clips, folds)}):
        notes.append(
            f"These classes are in too few recordings to be both trained on and tested in every "
            f"fold, which counts against them: {', '.join(unseen)}. Annotate them in more."
        )
    if train_fraction < 1 or clips_per_class:
        thinned = (_thin(clips, fold.train, train_fraction, clips_per_class) for fold in folds)
        folds = [fold._replace(train=own) for fold, own in zip(folds, thinned, strict=True)]
    return Splits(folds, rule, notes)


def trained_on(folds: Sequence[Fold]) -> Indices:
    """Returns the clips that any fold trains on."""
    return np.unique(np.concatenate([fold.train for fold in folds]))


def fold_names(column: pd.Series) -> list[str]:
    if column.nunique() < 2:
        raise UserError("The fold column has only one value. Use two or more, or remove it.")
    return sorted(column.unique(), key=lambda name: (len(name), name))  # 9, then 10.


def deal(rows: pd.DataFrame, count: int) -> pd.Series:
    """Returns a part for each `group`, such that each part has a like share of each `label`.

    Unlike stratified folds, it leaves no part empty if there are enough groups.
    """
    shares = pd.crosstab(rows.group, rows.label, normalize="columns").sample(frac=1, random_state=0)
    shares = shares.loc[shares.sum(axis=1).sort_values(ascending=False, kind="stable").index]
    held, parts = np.zeros((count, shares.shape[1])), []
    for own in shares.to_numpy():
        parts.append(np.lexsort([held.sum(axis=1), held @ own, held.any(axis=1)])[0])
        held[parts[-1]] += own
    return pd.Series(parts, shares.index)


def _followed(
    clips: pd.DataFrame, others: pd.DataFrame, folds: Sequence[Fold], windows: bool
) -> list[Fold]:
    """Returns folds of `clips` that hold out what `folds` hold out of `others`."""

    def same(rows: Indices) -> Indices:
        return np.flatnonzero(clips.file.isin(others.file.iloc[rows])) if windows else rows

    # `_separate` will take the held-out groups from each training side.
    return [Fold(f.name, np.arange(len(clips)), same(f.validation), same(f.test)) for f in folds]


def _thin(clips: pd.DataFrame, train: Indices, fraction: float, most: int | None) -> Indices:
    """Takes clips from a class's groups in turn. A smaller share lies within a larger one."""
    shuffled = clips.reset_index(drop=True).sample(frac=1, random_state=0)
    turn = shuffled.groupby(["label", "group"]).cumcount().sort_values(kind="stable")
    by_class = shuffled.loc[turn.index[turn.index.isin(train)]].groupby("label").label
    kept = by_class.cumcount() < (fraction * by_class.transform("size")).round().clip(1, most)
    return np.sort(kept.index[kept])


def _given_folds(names: pd.Series) -> list[Fold]:
    return [
        Fold(name, np.flatnonzero(names != name), _NONE, np.flatnonzero(names == name))
        for name in fold_names(names)
    ]


def _given_split(sides: pd.Series) -> list[Fold]:
    train, validation, test = (np.flatnonzero(sides == side) for side in Fold._fields[1:])
    if not len(test):  # The only held-out part is the test, whatever its name.
        validation, test = test, validation
    if not len(train) or not len(test):
        raise UserError("The split column needs both train and test rows. Add them, or remove it.")
    return [Fold("1", train, validation, test)]


def _stratified_folds(clips: pd.DataFrame, count: int, windows: bool) -> list[Fold]:
    if windows and clips.group.nunique() < 2:
        raise UserError(
            f"{clips.path.iloc[0]} is the only independent recording, so nothing is left to test "
            "on. Annotate another."
        )
    classes = labels.by_class(clips)
    sizes = clips.group[classes.index].groupby(classes.to_numpy()).nunique()
    raise_all(
        [
            f"Class {label!r} is too small to both train and test on: its clips form 1 independent "
            "group. Add other recordings of it, or remove the class."
            for label in sizes.index[(sizes < 2) & (not windows)]
        ]
    )
    count = int(min(count, clips.group.nunique(), clips.label.value_counts().max()))
    parts = [(train, test) for train, test in _partition(clips, count) if len(test)]
    return [Fold(str(n), train, _NONE, test) for n, (train, test) in enumerate(parts, start=1)]


def _partition(clips: pd.DataFrame, count: int) -> list[tuple[Indices, Indices]]:
    # One fixed draw for all seeds and recipes, so that their scores can be paired.
    splitter = StratifiedGroupKFold(count, shuffle=True, random_state=0)
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # Of rare classes.
        return list(splitter.split(clips, clips.label, clips.group))


def _with_validation(fold: Fold, clips: pd.DataFrame, fraction: float) -> Fold:
    side = clips.iloc[fold.train]
    most = int(side.groupby("label").group.nunique().max())
    if most < 2:
        raise UserError("Too few groups to validate on. Set --config.data.validation_fraction=0.")
    train, validation = _partition(side, min(round(1 / fraction), most))[0]
    return fold._replace(train=fold.train[train], validation=fold.train[validation])


def _separate(fold: Fold, groups: np.ndarray) -> Fold:
    """Keeps the test side as asked, and takes its groups out of the other sides."""
    validation = fold.validation[~np.isin(groups[fold.validation], groups[fold.test])]
    held_out = groups[np.concatenate([validation, fold.test])]
    train = fold.train[~np.isin(groups[fold.train], held_out)]
    return fold._replace(train=train, validation=validation)


def _untrained(clips: pd.DataFrame, folds: list[Fold]) -> list[tuple[Fold, str]]:
    classes = labels.by_class(clips)
    return [
        (fold, label)
        for fold in folds
        for label in sorted({*classes} - {*classes[classes.index.isin(clips.index[fold.train])]})
    ]


def _check_classes(clips: pd.DataFrame, folds: list[Fold], rule: str) -> None:
    raise_all(
        [
            f"Class {label!r} has no clip to train on in fold {fold.name} of {rule}: each is held "
            "out, or shares a group, file or sound with one that is. Spread it over more "
            "recordings and folds, or remove it."
            for fold, label in _untrained(clips, folds)
        ]
    )
