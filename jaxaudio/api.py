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
from jaxaudio.data import audio, lookup, paths
from jaxaudio.data.dataset import Corpus
from jaxaudio.predict import batch, detect, ensemble, evaluation, stream
from jaxaudio.predict import saliency as masking
from jaxaudio.predict.ensemble import Ensemble
from jaxaudio.report import page, summary
from jaxaudio.train import devices, files, fit, job, ownership

__all__ = ["embed", "evaluate", "load_data", "load_run", "predict", "saliency", "train"]

Where = str | os.PathLike[str]


def load_data(data: Where | None = None, source: Where | None = None) -> Corpus:
    """Any DATA that the commands take. Its `clips` are a data frame."""
    return Corpus(lookup.listing(*(None if p is None else Path(p) for p in (data, source))))


def train(
    data: Corpus | Where,
    workdir: Where,
    config: str = "default",
    overrides: Mapping[str, Any] | None = None,
) -> Ensemble:
    """As `jaxaudio train`, report included. `overrides` are by dotted key."""
    devices.set_up()
    run = fit.fit(job.prepare(configs.load(config, overrides), _corpus(data)), Path(workdir))
    files.write(Path(workdir, ownership.REPORT), page.run(run, summary.summarize(run)).encode())
    return load_run(workdir)


def load_run(workdir: Where, networks: int | None = None) -> Ensemble:
    """Its `run` has the tables `results`, `predictions`, `history`, `splits` and `data`."""
    devices.set_up()
    return ensemble.load(Path(workdir), networks)


def predict(model: Ensemble, recordings: Where | Iterable[Where], **options: Any) -> pd.DataFrame:
    """The rows of `jaxaudio predict`. `options` are `rows`, `hop_s`, `threshold` and `gap_s`."""
    chosen = detect.Options(**options)

    def rows(file: Path, header: audio.Header) -> pd.DataFrame:
        found = np.concatenate([*detect.rows(model, file, header, chosen)])
        return batch.table(file, header, found, detect.names(model))

    table = _each(model, recordings, rows)
    return table if table.time.notna().any() else table.drop(columns="time")


def embed(
    model: Ensemble, recordings: Where | Iterable[Where], hop_s: float | None = None
) -> pd.DataFrame:
    """What the first network's last layer is given, indexed by `path`, `start_s` and `end_s`."""
    hop_s = detect.Options(hop_s=hop_s).hop(model)

    def rows(file: Path, header: audio.Header) -> pd.DataFrame:
        rate = header.sample_rate
        blocks = stream.apply(model, model.embeddings, file, sample_rate=rate, hop_s=hop_s)
        starts, stops, values = map(np.concatenate, zip(*blocks, strict=True))
        return pd.DataFrame(values).assign(
            path=paths.printable(file), start_s=starts / rate, end_s=stops / rate
        )

    return _each(model, recordings, rows).set_index(["path", "start_s", "end_s"])


def evaluate(model: Ensemble, data: Corpus | Where) -> evaluation.Evaluation:
    """As `jaxaudio evaluate`."""
    return evaluation.evaluate(model, _corpus(data))


def saliency(
    model: Ensemble, recording: Where, start_s: float = 0.0, label: str | None = None
) -> pd.DataFrame:
    """The evidence for a label in one window, by seconds (rows) and hertz (columns)."""
    found = masking.explain(model, stream.window(model, Path(recording), start_s), label)
    seconds, hertz = ((edges[1:] + edges[:-1]) / 2 for edges in (found.edges_s, found.edges_hz))
    return pd.DataFrame(
        found.evidence, pd.Index(start_s + seconds, name="s"), pd.Index(hertz, name="hz")
    )


def _corpus(data: Corpus | Where) -> Corpus:
    return data if isinstance(data, Corpus) else load_data(data)


def _each(
    model: Ensemble,
    recordings: Where | Iterable[Where],
    rows: Callable[[Path, audio.Header], pd.DataFrame],
) -> pd.DataFrame:
    given = [recordings] if isinstance(recordings, str | os.PathLike) else recordings
    tables = []
    for file in batch.find([*map(Path, given)]):
        with audio.naming(file):
            header = audio.header(file)
            tables.append(rows(file, header))
        for remark in batch.remarks(model, header):
            warnings.warn(f"{file} {remark}", stacklevel=3)
    return pd.concat(tables, ignore_index=True)
