"""jaxaudio for notebooks (docs/tutorial.md). Results are data frames.

Bad input raises `jaxaudio.errors.UserError`.
"""

import os
import warnings
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from jaxaudio import config as configs
from jaxaudio.data import audio, inventory, lookup, paths
from jaxaudio.data.dataset import Corpus
from jaxaudio.predict import batch, detect, ensemble, evaluation, formats, stream
from jaxaudio.predict import saliency as masking
from jaxaudio.predict.ensemble import Ensemble
from jaxaudio.report import page, summary
from jaxaudio.storage import claims, files
from jaxaudio.train import devices, fit, job

__all__ = ["embed", "evaluate", "load_data", "load_run", "predict", "saliency", "train"]

Where = str | os.PathLike[str]


def load_data(
    data: Where | None = None, source: Where | None = None, read_as: str | None = None
) -> Corpus:
    """Any DATA that the commands take. It has a data frame of `clips`, and `notes`."""
    folder, copy = (None if path is None else Path(path) for path in (data, source))
    return Corpus(lookup.listing(folder, copy, read_as))


def train(
    data: Corpus | Where,
    workdir: Where,
    config: str = "default",
    overrides: Mapping[str, Any] | None = None,
) -> Ensemble:
    """As `jaxaudio train`, report included. `overrides` are by dotted key."""
    devices.set_up()
    run = fit.fit(job.prepare(configs.load(config, overrides), _corpus(data)), Path(workdir))
    files.write(Path(workdir, claims.REPORT), page.run(run, summary.summarize(run)).encode())
    return load_run(workdir)


def load_run(
    workdir: Where, networks: int | None = None, trust: Iterable[str] | str = ()
) -> Ensemble:
    """Its `run` has the tables `results`, `predictions`, `history`, `splits` and `data`.

    `trust` is as the commands' --trust.
    """
    devices.set_up()
    return ensemble.load(Path(workdir), networks, [trust] if isinstance(trust, str) else [*trust])


def predict(model: Ensemble, recordings: Where | Iterable[Where], **options: Any) -> pd.DataFrame:
    """The rows of `jaxaudio predict`. `options` are the fields of `detect.Options`."""
    chosen = detect.Options(**options)

    def rows(file: Path, sound: audio.Sound) -> pd.DataFrame:
        found = np.concatenate([*detect.rows(model, sound, chosen)])
        about = batch.about(sound) | {"path": paths.printable(file)}
        return formats.table(found[found["listed"]], about, detect.names(model))

    return _each(model, recordings, rows)


def embed(
    model: Ensemble,
    recordings: Where | Iterable[Where],
    hop_s: float | None = None,
    channel: int | None = None,
) -> pd.DataFrame:
    """What the first network's last layer is given, indexed by `path`, `start_s` and `end_s`."""
    hop_s = detect.Options(hop_s=hop_s).hop(model)

    def rows(file: Path, sound: audio.Sound) -> pd.DataFrame:
        rate, heard_on = sound.sample_rate, model.channel(channel)
        blocks = stream.apply(
            model, model.embeddings, sound.blocks(), sample_rate=rate, hop_s=hop_s, channel=heard_on
        )
        starts, stops, values = map(np.concatenate, zip(*blocks, strict=True))
        return pd.DataFrame(values).assign(
            path=paths.printable(file), start_s=starts / rate, end_s=stops / rate
        )

    return _each(model, recordings, rows).set_index(["path", "start_s", "end_s"])


def evaluate(
    model: Ensemble, data: Corpus | Where, channel: int | None = None
) -> evaluation.Evaluation:
    """As `jaxaudio evaluate`."""
    return evaluation.evaluate(model, _corpus(data), channel)


def saliency(
    model: Ensemble,
    recording: Where,
    start_s: float = 0.0,
    label: str | None = None,
    channel: int | None = None,
) -> pd.DataFrame:
    """The evidence for a label in one window, by seconds (rows) and hertz (columns)."""
    found = masking.explain(model, stream.window(model, Path(recording), start_s, channel), label)
    seconds, hertz = ((edges[1:] + edges[:-1]) / 2 for edges in (found.edges_s, found.edges_hz))
    return pd.DataFrame(
        found.evidence, pd.Index(start_s + seconds, name="s"), pd.Index(hertz, name="hz")
    )


def _corpus(data: Corpus | Where) -> Corpus:
    return data if isinstance(data, Corpus) else load_data(data)


def _each(
    model: Ensemble,
    recordings: Where | Iterable[Where],
    rows: Callable[[Path, audio.Sound], pd.DataFrame],
) -> pd.DataFrame:
    given = [recordings] if isinstance(recordings, str | os.PathLike) else recordings
    found, left_out = inventory.recordings([*map(Path, given)])
    tables, notes = [], left_out.sentences()
    for file in found:
        with audio.naming(file), audio.opened(file) as sound:
            tables.append(rows(file, sound))
            notes += [f"{file} {remark}" for remark in batch.remarks(model, sound)]
    for note in notes:
        warnings.warn(note, stacklevel=3)
    return pd.concat(tables, ignore_index=True)
