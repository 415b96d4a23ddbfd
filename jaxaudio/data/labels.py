"""What a label means: which sounds a clip holds. It may be several, or none."""

import re
import unicodedata
from collections.abc import Iterable

import pandas as pd

from jaxaudio.data.inventory import some
from jaxaudio.storage import files

BACKGROUND, UNSURE = "background", "unsure"
Sounds = tuple[str, ...]
_NON_EVENTS = ("noise", "background", "other", "silence")  # BirdNET's names for such folders.
_NEGATIVE = r"-(?![\d.,]*$)"  # As in -wren, but not in -1 or a lone dash.
_UNSURE = (UNSURE, "uncertain", "unk", "not annotated", "unannotated")


def name(sounds: Iterable[str]) -> str:
    """Returns the one label that stands for a set of sounds."""
    return ", ".join(sorted(sounds)) or BACKGROUND


def assign(clips: pd.DataFrame, sounds: Iterable[Iterable[str]]) -> pd.DataFrame:
    """Sets the columns `sounds` and `label`."""
    ordered = [tuple(sorted(set(own))) for own in sounds]
    return clips.assign(sounds=pd.Series(ordered, clips.index, object), label=[*map(name, ordered)])


def spelled(text: str) -> str:
    """Returns one spelling for all texts that look the same."""
    return unicodedata.normalize("NFC", " ".join(files.unguarded(text).split()))


def plain(text: str) -> str:
    """Returns `BACKGROUND` or `UNSURE` for a label that means so, and any other as it is."""
    if _is_unsure(text):
        return UNSURE
    return BACKGROUND if text.casefold() in _NON_EVENTS or re.match(_NEGATIVE, text) else text


def interpret(clips: pd.DataFrame) -> tuple[pd.DataFrame, list[str]]:
    """Reads each `label` as a set of `sounds`, or as `unsure`, and keeps it as `written`.

    It is the same for a folder's name, a table's cell and an annotation. The notes say which labels
    were not taken as they stand.
    """
    parts = _parts(sorted(set(clips.label)))
    unsure = {text for text, own in parts.items() if any(map(_is_unsure, own))}
    has_events = any(text.casefold() not in _NON_EVENTS for text in parts)

    def is_sound(part: str) -> bool:
        if not has_events:  # Then `noise` and `silence` are what the user wants told apart.
            return part != BACKGROUND
        return part.casefold() not in _NON_EVENTS and not re.match(_NEGATIVE, part)

    sounds = {text: [] if text in unsure else [*filter(is_sound, parts[text])] for text in parts}
    kinds = {
        f"These hold none of the classes, so count as {BACKGROUND}": [
            text for text in parts if not (sounds[text] or text in unsure or text == BACKGROUND)
        ],
        "These name several classes": [text for text in parts if len(sounds[text]) > 1],
        "These are one class each, since no part of them is a label by itself": [
            text for text in parts if sounds[text] == [text] and "," in text
        ],
        f"These are neither a class nor {BACKGROUND}, so are left out": sorted(unsure),
    }
    notes = [f"{kind}: {some([*map(repr, texts)])}." for kind, texts in kinds.items() if texts]
    clips = clips.assign(written=clips.label, unsure=clips.label.isin(unsure))
    return assign(clips, clips.label.map(sounds.get)), notes


def _parts(texts: list[str]) -> dict[str, list[str]]:
    """Splits labels at their commas, as BirdNET does.

    A comma in prose, as in "Warbler, Pine", or in a number splits only if a part is known.
    """
    pieces = {text: [part for p in text.split(",") if (part := p.strip())] for text in texts}
    lists = {text for text in texts if not re.search(r", |^\d+,\d+$", text)}
    known = {part.removeprefix("-") for text in lists for part in pieces[text]}
    lists |= {text for text in texts if known & {part.removeprefix("-") for part in pieces[text]}}
    return {text: pieces[text] if text in lists and pieces[text] else [text] for text in texts}


def _is_unsure(part: str) -> bool:
    return "?" in part or re.sub(r"[-_]", " ", part.casefold()) in _UNSURE


def merge_rows(clips: pd.DataFrame) -> tuple[pd.DataFrame, list[str]]:
    """Makes one row of those that differ in nothing but their label."""
    keys = [
        *clips.filter(["file", "start_s", "end_s", "channel", "group", "fold", "split", "unsure"])
    ]
    alike = clips.groupby(keys, dropna=False, sort=False).ngroup()
    several = clips.label.groupby(alike).transform("nunique") > 1
    if not several.any():
        return clips, []
    united = clips.sounds[several].groupby(alike).sum()
    clips = assign(clips, alike.map(united).where(several, clips.sounds))
    clips["written"] = clips.written.mask(several, clips.label)
    note = (
        f"Clips that are listed under several labels, and so hold all those sounds: {len(united)}, "
        f"such as {clips.path[several].iloc[0]}."
    )
    return clips[~(several & alike.duplicated())].reset_index(drop=True), [note]


def is_multi(clips: pd.DataFrame) -> bool:
    return bool((clips.sounds.map(len) > 1).any())


def by_class(clips: pd.DataFrame) -> pd.Series:
    """Returns each clip's classes, one to a row. A clip may have several rows, or none."""
    return clips.sounds.explode().dropna() if "sounds" in clips and is_multi(clips) else clips.label
