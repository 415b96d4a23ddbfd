"""What a label means: which sounds a clip holds. It may be several, or none."""

from collections.abc import Iterable

import pandas as pd

BACKGROUND = "background"
Sounds = tuple[str, ...]
_NON_EVENTS = ("noise", "background", "other", "silence")  # BirdNET's names for such folders.


def name(sounds: Iterable[str]) -> str:
    """The one label that stands for a set of sounds."""
    return ", ".join(sorted(sounds)) or BACKGROUND


def assign(clips: pd.DataFrame, sounds: Iterable[Iterable[str]]) -> pd.DataFrame:
    """Sets the columns `sounds` and `label`."""
    ordered = [tuple(sorted(set(own))) for own in sounds]
    return clips.assign(sounds=pd.Series(ordered, clips.index, object), label=[*map(name, ordered)])


def interpret(clips: pd.DataFrame, *, folders: bool) -> tuple[pd.DataFrame, list[str]]:
    """Reads each `label` as a set of `sounds`. Also says which were not taken as they stand.

    Commas separate sounds only if one of those is also a label by itself, so that "Warbler, Pine"
    stays one class. The names of class `folders` follow BirdNET's other conventions too.
    """
    given = set(clips.label)
    events = {text for text in given if text.casefold() not in _NON_EVENTS}

    def sounds(text: str) -> Sounds:
        parts = [part for piece in text.split(",") if (part := piece.strip())]
        if len(parts) < 2 or given.isdisjoint(part.removeprefix("-") for part in parts):
            parts = [text]
        return tuple(part for part in parts if is_sound(part))

    def is_sound(part: str) -> bool:
        if not (folders and events):
            return part != BACKGROUND
        return part.casefold() not in _NON_EVENTS and not (part[0] == "-" and part[1:] in given)

    meanings = {text: sounds(text) for text in sorted(given)}
    kinds = {
        f"These hold none of the classes, so count as {BACKGROUND}": [
            text for text, own in meanings.items() if not own and text != BACKGROUND
        ],
        "These name several classes": [text for text, own in meanings.items() if len(own) > 1],
    }
    notes = [
        f"{kind}: {', '.join(map(repr, texts[:10]))}." for kind, texts in kinds.items() if texts
    ]
    return assign(clips, clips.label.map(meanings.get)), notes


def merge_rows(clips: pd.DataFrame) -> tuple[pd.DataFrame, list[str]]:
    """Makes one row of those that differ in nothing but their label."""
    keys = [*clips.filter(["file", "start_s", "end_s", "group", "fold", "split"])]
    alike = clips.groupby(keys, dropna=False, sort=False).ngroup()
    several = clips.label.groupby(alike).transform("nunique") > 1
    if not several.any():
        return clips, []
    united = clips.sounds[several].groupby(alike).sum()
    clips = assign(clips, alike.map(united).where(several, clips.sounds))
    note = (
        f"Clips that are listed under several labels, and so hold all those sounds: {len(united)}, "
        f"such as {clips.path[several].iloc[0]}."
    )
    return clips[~(several & alike.duplicated())].reset_index(drop=True), [note]


def is_multi(clips: pd.DataFrame) -> bool:
    return bool((clips.sounds.map(len) > 1).any())


def by_class(clips: pd.DataFrame) -> pd.Series:
    """The classes that a network must tell, by clip. A clip may appear several times, or not."""
    return clips.sounds.explode().dropna() if "sounds" in clips and is_multi(clips) else clips.label
