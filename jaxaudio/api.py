"""jaxaudio for notebooks (docs/guides/notebook.md). Results are data frames.

Bad input raises `jaxaudio.errors.UserError`.
"""

import os
import warnings
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from ml_collections import ConfigDict, FrozenConfigDict

from jaxaudio import extras
from jaxaudio.data import audio, inventory, lookup, measuring, paths
from jaxaudio.data.dataset import Corpus
from jaxaudio.errors import UserError
from jaxaudio.predict import (
    detect,
    embedding,
    evaluation,
    formats,
    listening,
    searching,
    stream,
)
from jaxaudio.predict import saliency as masking
from jaxaudio.report import page
from jaxaudio.run import config as configs
from jaxaudio.run import listener, opening, process, whole
from jaxaudio.run.model import Model
from jaxaudio.storage import claims, files, studies
from jaxaudio.studies import Setting, Study, catalogue, conduct, findings
from jaxaudio.survey import counts, sites

__all__ = [
    "embed",
    "evaluate",
    "export",
    "load_data",
    "load_run",
    "predict",
    "saliency",
    "search",
    "study",
    "survey",
    "train",
]

Where = str | os.PathLike[str]
Recordings = Where | Iterable[Where]


def load_data(
    data: Recordings | None = None, source: Where | None = None, read_as: str | None = None
) -> Corpus:
    """Returns any DATA that the commands take. It has a data frame of `clips`, and `notes`."""
    copy = None if source is None else Path(source)
    return Corpus(lookup.listings(_paths([] if data is None else data), copy, read_as))


def train(
    data: Corpus | Recordings,
    workdir: Where,
    config: str | ConfigDict = "default",
    overrides: Mapping[str, Any] | None = None,
    background: Recordings = (),
) -> Model:
    """Does what `jaxaudio train` does, report included, and returns the trained run.

    `overrides` are by dotted key. Both they and the config may hold objects.
    See docs/reference/extending.md.
    """
    process.set_up()
    recipe, others = configs.load(config, overrides), _paths(background)
    if not isinstance(data, Corpus):
        data = Corpus(lookup.listings(_paths(data), loose=bool(others)))
    whole.train(recipe, data, Path(workdir), others)
    files.write(Path(workdir, claims.REPORT), page.run(Path(workdir))[0].encode())
    return load_run(workdir)


def study(
    study: str | Study | Callable[[Setting], Study],
    data: Corpus | Where,
    workdir: Where,
    config: str | ConfigDict = "thesis_raw",
    overrides: Mapping[str, Any] | None = None,
    size: str = "laptop",
    drop_losers: bool = False,
    claims_only: bool = False,
) -> tuple[studies.Findings, FrozenConfigDict | None]:
    """Does what `jaxaudio study` does. Returns its tables, and the winner's config for `train`.

    A cell that fails has its reason in the column `error` of the table `cells`.
    """
    process.set_up()
    folder = Path(workdir)
    plan = catalogue.plan(
        study,
        _corpus(data),
        size=size,
        recipe=config,
        overrides=overrides or {},
        drops_losers=drop_losers,
        claims_only=claims_only,
    )
    with conduct.claim(plan, folder):
        best = findings.winner(conduct.run(plan, folder, say=lambda _: None))
        found = studies.read(folder)
        files.write(folder / claims.REPORT, page.studies(found).encode())
    own = next(each for each in found if each.manifest["name"] == plan.name)
    return own, conduct.on_all_clips(best.config) if best and best.config else None


def load_run(workdir: Where, networks: int | None = None, trust: Iterable[str] | str = ()) -> Model:
    """Opens a finished run. Its `run` has the tables `results`, `history` and the others.

    `trust` is as the commands' --trust.
    """
    process.set_up()
    return opening.load(Path(workdir), networks, [trust] if isinstance(trust, str) else [*trust])


def predict(model: Model, recordings: Recordings, **options: Any) -> pd.DataFrame:
    """Returns the rows of `jaxaudio predict`. `options` are the fields of `detect.Options`."""
    chosen = detect.Options(**options)
    model = model.answering(chosen.rows)

    def rows(file: Path, sound: audio.Sound) -> pd.DataFrame:
        found = np.concatenate([*detect.rows(model, sound, chosen)])
        about = listening.about(sound) | {"path": paths.printable(file)}
        return formats.table(found[found["listed"]], about, model.decision.names)

    return _each(model, _paths(recordings), rows)


def search(
    examples: Corpus | Where, recordings: Recordings, channel: int | None = None, seed: int = 0
) -> pd.DataFrame:
    """Returns the rows of `jaxaudio search`, best first."""
    process.set_up()
    if not isinstance(examples, Corpus):
        examples = Corpus(lookup.listings([Path(examples)], loose=True))
    found = searching.search(examples, _paths(recordings), channel, seed)
    for note in found.notes + [f"{own.path} {own.problem}" for own in found.skipped]:
        warnings.warn(note, stacklevel=2)
    return found.rows


def survey(
    table: Where,
    recordings: Recordings = (),
    *,
    thresholds: float | Mapping[str, float] | None = None,
    precision: float | None = None,
    deployments: Where | None = None,
    zone: str | None = None,
    day_starts: int = 0,
) -> counts.Survey:
    """Returns the tables of `jaxaudio survey`, and writes nothing. `recordings` is its --audio."""
    layout = sites.Layout(None if deployments is None else Path(deployments), zone, day_starts)
    cuts: Any = {None: thresholds} if isinstance(thresholds, int | float) else thresholds or {}
    return counts.survey(Path(table), _paths(recordings), layout, cuts, precision)


def embed(
    model: Model | Recordings | None = None,
    recordings: Recordings | None = None,
    hop_s: float | None = None,
    channel: int | None = None,
    *,
    per_frame: bool = False,
    overrides: Mapping[str, Any] | None = None,
) -> pd.DataFrame:
    """Returns a vector for each window of the recordings.

    `embed(recordings)` uses the built-in ear, as `quick` with these `overrides` would, and can give
    a vector `per_frame`. `embed(run, recordings)` gives what its first network's last layer takes.
    """
    if recordings is None and not isinstance(model, Model):
        model, recordings = None, model
    if recordings is None or not (model is None or isinstance(model, Model)):
        raise UserError("Give embed some recordings, or a run and some recordings.")
    if model and (per_frame or overrides):
        raise UserError("per_frame and overrides are for the built-in ear. Leave out the run.")
    given = _paths(recordings)
    own: Model | listener.Embedder
    if model is None:
        process.set_up()
        changes = {**(overrides or {}), "frontend.per_frame": per_frame}
        own = listener.built_in_ear(measuring.unlabelled(*given)[0], changes)
    else:
        own = model
    step_s, heard_on = detect.Options(hop_s=hop_s).hop(own), own.channel(channel)

    def rows(file: Path, sound: audio.Sound) -> pd.DataFrame:
        return embedding.table(own, sound, step_s, heard_on).assign(path=paths.printable(file))

    return _each(model, given, rows).set_index(["path", "start_s", "end_s"])


def evaluate(
    model: Model, data: Corpus | Where, channel: int | None = None, precision: float | None = None
) -> evaluation.Evaluation:
    """Scores a run on other labelled data, as `jaxaudio evaluate` does."""
    return evaluation.evaluate(model, _corpus(data), channel, precision)


def export(
    model: Model,
    output: Where,
    *,
    detector: bool = False,
    seconds: float | None = None,
    check_on: Recordings = (),
) -> None:
    """Writes a run as an ONNX file, as `jaxaudio export` does."""
    onnx_file = extras.imported("jaxaudio.export.onnx_file", "export")
    onnx_file.write(model, Path(output), detector, seconds, _paths(check_on))


def saliency(
    model: Model,
    recording: Where,
    start_s: float = 0.0,
    label: str | None = None,
    channel: int | None = None,
) -> pd.DataFrame:
    """Returns the evidence for a label in one window, by seconds (rows) and hertz (columns)."""
    found = masking.explain(model, stream.window(model, Path(recording), start_s, channel), label)
    seconds, hertz = ((edges[1:] + edges[:-1]) / 2 for edges in (found.edges_s, found.edges_hz))
    return pd.DataFrame(
        found.evidence, pd.Index(start_s + seconds, name="s"), pd.Index(hertz, name="hz")
    )


def _corpus(data: Corpus | Where) -> Corpus:
    return data if isinstance(data, Corpus) else load_data(data)


def _paths(recordings: Recordings) -> list[Path]:
    return [*map(Path, [recordings] if isinstance(recordings, str | os.PathLike) else recordings)]


def _each(
    model: Model | None, given: list[Path], rows: Callable[[Path, audio.Sound], pd.DataFrame]
) -> pd.DataFrame:
    found, left_out = inventory.recordings(given)
    tables, notes = [], left_out.sentences()
    for file in found:
        with audio.naming(file), audio.opened(file) as sound:
            tables.append(rows(file, sound))
            notes += [
                f"{file} {remark}" for remark in listening.remarks(model, sound, sound.header())
            ]
    for note in notes:
        warnings.warn(note, stacklevel=3)
    return pd.concat(tables, ignore_index=True)
