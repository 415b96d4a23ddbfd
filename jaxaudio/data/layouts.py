"""Which clips of each public data set we use, read from the layout that its authors publish.

Each function takes the files of a folder and a variant's name. It returns a row for each clip:
`file`, a unique `id`, `label`, `group`, and maybe `fold` or `split`.
"""

import contextlib
import logging
import re
import sqlite3
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from jaxaudio.data import audio, paths
from jaxaudio.errors import UserError, raise_all

_INSTRUMENTS = ("clarinet", "flute", "trumpet", "violin", "sax", "cello")


def audiomnist(files: Sequence[Path], variant: str) -> pd.DataFrame:
    """Lists AudioMNIST.

    Nk is k takes of each digit by 50 speakers; five others test, and five validate.
    """
    clips = _named(files, r"(?P<label>\d)_(?P<group>\d\d)_(?P<take>\d+)", "data/01/0_01_0.wav")
    _expect(clips, 30_000)
    speakers = np.random.default_rng(0).permutation(sorted(set(clips.group)))
    rank = clips.group.map({speaker: i for i, speaker in enumerate(speakers)})
    held_out, take = max(len(speakers) // 12, 1), clips["take"].astype(int)
    # Half a take: each speaker says every other digit, and neighbours say different ones.
    halved = (variant != "N0.5") | ((rank + clips.label.astype(int)) % 2 == 0)
    sides = {
        "test": rank < held_out,
        "validation": (rank < 2 * held_out) & (take < 10),
        "train": (rank >= 2 * held_out) & (take < float(variant[1:])) & halved,
    }
    return clips.assign(split=np.select(list(sides.values()), list(sides), "")).query("split != ''")


def fsdd(files: Sequence[Path], _: str) -> pd.DataFrame:
    """Lists FSDD with a fold for each speaker.

    The official split has the same speakers on both sides.
    """
    clips = _named(files, r"(?P<label>\d)_(?P<group>[a-z]+)_\d+", "recordings/0_george_0.wav")
    _expect(clips, 3000)
    return clips.assign(fold=clips.group)


def esc50(files: Sequence[Path], variant: str) -> pd.DataFrame:
    meta = _metadata(
        files, "esc50.csv", ["filename", "fold", "target", "category", "esc10", "src_file"]
    )
    subsets = {"animals": meta.target.astype(int) < 10, "esc10": meta.esc10.str.lower() == "true"}
    meta = meta[subsets[variant]] if variant in subsets else meta
    return _with_files(meta, files).assign(label=meta.category, group=meta.src_file)


def birdclef2021(files: Sequence[Path], _: str) -> pd.DataFrame:
    """Lists ten random species with 80 recordings of at most 15 s.

    Of each, 64 train and 16 test.
    """
    meta = _metadata(files, "train_metadata.csv", ["primary_label", "filename"])
    clips = _with_files(meta, files).sort_values("id").assign(label=meta.primary_label)
    chosen = []
    for label in np.random.default_rng(0).permutation(sorted(set(clips.label))):
        own = clips[clips.label == label]
        short = own[[_seconds(file) <= 15 for file in own.file]] if len(own) >= 80 else own[:0]
        if len(short) >= 80:
            sides = ["train"] * 64 + ["test"] * 16
            chosen.append(short.sample(80, random_state=0).assign(group=short.id, split=sides))
        if len(chosen) == 10:
            return pd.concat(chosen)
    raise UserError(f"has {len(chosen)} species with 80 recordings of at most 15 s, not 10.")


def goodsounds(files: Sequence[Path], _: str) -> pd.DataFrame:
    """Lists single notes of six instruments, from one microphone each.

    They are grouped by recording session.
    """
    database = _only(files, "database.sqlite")
    query = """
        SELECT sounds.id, instrument, pack_id, min(filename) AS filename
        FROM sounds JOIN takes ON takes.sound_id = sounds.id
        WHERE pack_id IS NOT NULL AND coalesce(klass, '') NOT LIKE '%scale%' GROUP BY sounds.id"""
    try:
        uri = f"{database.resolve().as_uri()}?mode=ro"
        with contextlib.closing(sqlite3.connect(uri, uri=True)) as connection:
            sounds = pd.read_sql(query, connection).astype(str)
    except (sqlite3.Error, pd.errors.DatabaseError) as error:
        raise UserError(f"has a {database.name} that cannot be read: {error}.") from error
    sounds = sounds.assign(label=sounds.instrument.str.partition("_")[0], group=sounds.pack_id)
    sounds = sounds[sounds.label.isin(_INSTRUMENTS)]
    return sounds.assign(file=[database.parent / name for name in sounds.filename])


def _by_stem(files: Sequence[Path]) -> dict[str, Path]:
    """Finds files by name whatever their format, since copies are often converted."""
    return {file.stem.lower(): file for file in files if paths.is_audio(file)}


def _named(files: Sequence[Path], pattern: str, example: str) -> pd.DataFrame:
    rows = [
        {"file": file, "id": stem, **match.groupdict()}
        for stem, file in _by_stem(files).items()
        if (match := re.fullmatch(pattern, stem))
    ]
    if not rows:
        raise UserError(f"has no audio files named like {example}.")
    return pd.DataFrame(rows)


def _expect(clips: pd.DataFrame, count: int) -> None:
    if len(clips) != count:
        message = "Found %d clips where the published set has %d, so the results will differ."
        logging.getLogger(__name__).warning(message, len(clips), count)


def _only(files: Sequence[Path], name: str) -> Path:
    found = [file for file in files if file.name.lower() == name]
    if len(found) != 1:
        raise UserError(f"has {len(found)} files named {name}, not one.")
    return found[0]


def _metadata(files: Sequence[Path], name: str, columns: list[str]) -> pd.DataFrame:
    path = _only(files, name)
    try:
        return pd.read_csv(path, usecols=columns, dtype=str, keep_default_na=False)
    except ValueError as error:
        raise UserError(f"has a {name} that is not the published one: {error}.") from error


def _with_files(meta: pd.DataFrame, files: Sequence[Path]) -> pd.DataFrame:
    ids, known = [Path(name).stem.lower() for name in meta.filename], _by_stem(files)
    raise_all([f"lacks {n}." for n, i in zip(meta.filename, ids, strict=True) if i not in known])
    return meta.assign(id=ids, file=[known[i] for i in ids])


def _seconds(file: Path) -> float:
    """Returns a recording's length, or 16 if it is longer."""
    try:
        with audio.opened(file) as sound:  # Most are far longer, and need not be read to the end.
            ((_, start),) = sound.stretches([(0, 16 * sound.sample_rate)])
    except UserError as error:
        raise UserError(f"has a bad file: {file} {error}") from error
    return len(start) / sound.sample_rate
