"""The run folder: what is in it, and how it is written and read (docs/folders.md)."""

import contextlib
import dataclasses
import platform
from importlib import metadata
from pathlib import Path
from typing import Any

import jax
import numpy as np
import pandas as pd
from flax.traverse_util import unflatten_dict

from jaxaudio import kernels
from jaxaudio.errors import UserError
from jaxaudio.train import files, ownership
from jaxaudio.train.job import Job

MANIFEST = "run.json"
PROGRESS = "progress"
WEIGHTS = "weights"
MISTAKES = "mistakes.safetensors"
# Written in this order, so a run is finished exactly when results.csv exists.
_TABLES = {name: f"{name}.csv" for name in ("data", "splits", "history", "predictions", "results")}
_FILTERS = "filters.csv"
_PACKAGES = ("jaxaudio", "jax", "jaxlib", "flax", "optax", "numpy", "scikit-learn", "soundfile")


@dataclasses.dataclass(frozen=True)
class Run:
    """A finished run.

    Attributes:
        mistakes: The waveforms of the worst mistakes, by clip number.
        filters: Each network's filter bank, if it learned one.
    """

    manifest: dict[str, Any]
    data: pd.DataFrame
    splits: pd.DataFrame
    history: pd.DataFrame
    predictions: pd.DataFrame
    results: pd.DataFrame
    mistakes: dict[int, np.ndarray]
    filters: pd.DataFrame | None


def replica_file(directory: Path, seed: int, fold: int) -> Path:
    """Named by the fold's place, from 1: its own name is the user's text."""
    return directory / f"seed{seed}-fold{fold + 1}.safetensors"


def is_finished(workdir: Path) -> bool:
    return (workdir / _TABLES["results"]).exists()


def claim(workdir: Path, job: Job) -> contextlib.AbstractContextManager[None]:
    """Holds a folder that is new or has this very job in it. Any other is left untouched."""
    owned = (PROGRESS, WEIGHTS, MISTAKES, _FILTERS, *_TABLES.values())
    return ownership.claim(workdir / MANIFEST, _manifest(job), owned)


def finish(workdir: Path, tables: dict[str, pd.DataFrame], mistakes: dict[int, np.ndarray]) -> None:
    files.write_arrays(workdir / MISTAKES, {str(clip): wave for clip, wave in mistakes.items()})
    if "filters" in tables:
        files.write_table(workdir / _FILTERS, tables["filters"])
    for name, file in _TABLES.items():
        files.write_table(workdir / file, tables[name])


def read(workdir: Path) -> Run:
    if not (workdir / MANIFEST).is_file():
        raise UserError(f"{workdir} is not a run's or a study's folder. Give its --workdir.")
    manifest = ownership.read_manifest(workdir / MANIFEST)
    if not is_finished(workdir):
        raise UserError(f"The run in {workdir} is not finished. Repeat its command to resume it.")
    tables = {}
    for name, file in _TABLES.items():
        with files.intact(workdir / file) as path:
            tables[name] = files.read_table(path)
    with files.intact(workdir / MISTAKES) as path:
        mistakes = {int(clip): wave for clip, wave in files.read_arrays(path).items()}
    with files.intact(workdir / _FILTERS) as path:
        filters = files.read_table(path) if path.exists() else None
    return Run(manifest, mistakes=mistakes, filters=filters, **tables)


def read_weights(workdir: Path, seed: int, fold: int) -> dict[str, Any]:
    with files.intact(replica_file(workdir / WEIGHTS, seed, fold)) as path:
        return unflatten_dict(files.read_arrays(path), sep="/")


def _manifest(job: Job) -> dict[str, Any]:
    return {
        "data": job.name,
        "source": str(job.source),
        "fingerprint": job.fingerprint,
        "config": job.config.to_dict(),
        "classes": job.classes,
        "folds": [fold.name for fold in job.folds],
        "split_rule": job.rule,
        "notes": job.notes,
        "kernel": kernels.default_form(),
        "devices": f"{jax.device_count()} {jax.devices()[0].device_kind}",
        "versions": {"python": platform.python_version()}
        | {package: metadata.version(package) for package in _PACKAGES},
    }
