"""Finds a data set by name, and writes it out once as WAV files and a `clips.csv`.

From there on it is read, checked and split like any user's folder.
"""

import contextlib
import hashlib
import io
import re
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import filelock
import numpy as np
import pandas as pd
import soundfile
import tensorflow_datasets as tfds

from jaxaudio.data import inventory, table
from jaxaudio.data.builders import BUILDERS, Builder
from jaxaudio.errors import UserError
from jaxaudio.storage import cache

_GROUPS = ("group", "speaker_id", "speaker")


def fetch(name: str, source: Path | None = None) -> Path:
    """Returns the folder for `NAME` or `NAME/VARIANT`.

    It is built from `source` if given, or else downloaded.
    """
    # Or merely looking up a name would ask Google's servers for their list.
    tfds.core.visibility.set_availables([tfds.core.visibility.DatasetType.TFDS_PUBLIC])
    tfds.core.utils.gcs_utils._is_gcs_disabled = True
    if not sys.stderr.isatty():
        tfds.disable_progress_bar()
    home = cache.folder("datasets")
    try:
        builder = _builder(name, source, home)
        _fields(builder)  # Before any download.
        # It prints that it is downloading, even from --source. Its progress bars still show.
        with filelock.FileLock(home / ".lock"), contextlib.redirect_stdout(io.StringIO()):
            builder.download_and_prepare(download_dir=home / "downloads")
            stamp = _stamp([Path(builder.data_dir, "dataset_info.json")])
            exported = builder.info.full_name.rpartition("/")[0].replace("/", "-")
            kept = cache.kept("clips", exported + stamp, lambda to: _export(builder, to / exported))
    except UserError:
        raise
    except Exception as error:  # tensorflow-datasets raises all kinds, and so does the network.
        raise UserError(
            f"The data set {name} could not be loaded ({type(error).__name__}: {error}). Check "
            "the connection and any package it names, or download it and give a folder."
        ) from error
    return kept / exported


def _builder(name: str, source: Path | None, home: Path) -> Any:
    family, _, variant = name.partition("/")
    if kind := BUILDERS.get(family.lower()):
        variants = {known.lower(): known for known in kind.builder_configs}
        if variant and variant.lower() not in variants:
            raise UserError(f"{name} does not exist. {family} has {', '.join(variants.values())}.")
        if source and not source.is_dir():
            raise UserError(f"--source={source} is not a folder. Give the unpacked data set.")
        # By the source's files, so that another or a changed copy is never taken for this one.
        stamp = _stamp(inventory.walk(source.resolve())) if source else "downloaded"
        config = variants.get(variant.lower())
        return kind(source=source, config=config, data_dir=home / "tfds" / stamp)
    known = ", ".join(BUILDERS)
    if source:
        raise UserError(f"With --source, DATA must be one of {known}. Otherwise give just DATA.")
    missing = UserError(
        f"{name} does not exist. Give a folder of class folders, a table, or the name of a data "
        f"set, such as {known}."
    )
    if not re.fullmatch(r"[a-z][a-z0-9_]*(/[\w.-]+)?", name):
        raise missing
    try:
        return tfds.builder(name)
    except tfds.core.DatasetNotFoundError as error:
        raise missing from error


def _stamp(files: Iterable[Path]) -> str:
    facts = [(str(file), (s := file.stat()).st_size, s.st_mtime_ns) for file in files]
    return hashlib.sha256(ascii(facts).encode()).hexdigest()[:16]


def _fields(builder: Any) -> tuple[str, str, int | None]:
    """Returns the names of the audio and the label, and the rate unless each example has one."""
    features = builder.info.features
    sounds = [name for name in features if isinstance(features[name], tfds.features.Audio)]
    sound = next(iter(sounds), "audio")
    label = "label" if "label" in features else (builder.info.supervised_keys or [None])[-1]
    rate = getattr(features[sound], "sample_rate", None) if sound in features else None
    if not (
        sound in features
        and (rate or "sample_rate" in features)
        and label in features
        and features[label].shape == ()
    ):
        raise UserError(
            f"{builder.name} is no folder here, and the data set of that name lacks audio, a "
            "sample rate or one label for each clip. Give a folder of class folders, or a table."
        )
    return sound, label, rate


def _examples(builder: Any, split: str) -> Iterable[dict[str, Any]]:
    if builder.info.file_format == tfds.core.FileFormat.TFRECORD:  # Only TensorFlow reads these.
        return tfds.as_numpy(builder.as_dataset(split))
    examples = builder.as_data_source(split)
    if len(examples) != builder.info.splits[split].num_examples:
        raise UserError(f"{builder.data_dir} has lost examples. Delete it, to build it again.")
    return examples


def _export(builder: Any, folder: Path) -> Path:
    sound, label, rate = _fields(builder)
    names = getattr(builder.info.features[label], "names", None)
    splits = [split for split in builder.info.splits if split in table.SPLIT_NAMES]
    rows = []
    for split in splits or builder.info.splits:
        (folder / split).mkdir(parents=True)
        for number, example in enumerate(_examples(builder, split)):
            stem = _text(example["id"]) if isinstance(builder, Builder) else f"{number:06}"
            wave = np.asarray(example[sound])
            if wave.dtype.kind == "i":  # Stored as int64 as a rule, but 16-bit in range.
                wave = wave / 2**15
            path = f"{split}/{stem}.wav"
            soundfile.write(folder / path, wave, rate or int(example["sample_rate"]), "FLOAT")
            row = {"path": path, "label": names[example[label]] if names else _text(example[label])}
            row["group"] = next((_text(example[key]) for key in _GROUPS if key in example), "")
            row |= {"fold": _text(example.get("fold", "")), "split": split * (len(splits) > 1)}
            rows.append(row)
    pd.DataFrame(rows).sort_values("path").to_csv(folder / "clips.csv", index=False)
    return folder


def _text(value: Any) -> str:
    return value.decode() if isinstance(value, bytes) else str(value)
