"""The run folder: what is in it, who may write to it, and how it is read (docs/run-folder.md)."""

import contextlib
import dataclasses
import json
import platform
from collections.abc import Iterator
from importlib import metadata
from pathlib import Path
from typing import Any

import filelock
import jax
import numpy as np
import pandas as pd
from safetensors import SafetensorError

from jaxaudio import kernels
from jaxaudio.config import flatten
from jaxaudio.errors import UserError
from jaxaudio.train import files
from jaxaudio.train.job import Job

FORMAT_VERSION = 1

MANIFEST = "run.json"
PROGRESS = "progress"
WEIGHTS = "weights"
MISTAKES = "mistakes.safetensors"
REPORT = "report.html"
# Written in this order, so a run is finished exactly when results.csv exists.
_TABLES = {name: f"{name}.csv" for name in ("data", "splits", "history", "predictions", "results")}
_PACKAGES = ("jaxaudio", "jax", "jaxlib", "flax", "optax", "numpy", "scikit-learn", "soundfile")


@dataclasses.dataclass(frozen=True)
class Run:
    """A finished run. `mistakes` holds the waveforms of the worst mistakes, by clip number."""

    manifest: dict[str, Any]
    data: pd.DataFrame
    splits: pd.DataFrame
    history: pd.DataFrame
    predictions: pd.DataFrame
    results: pd.DataFrame
    mistakes: dict[int, np.ndarray]


def replica_file(directory: Path, seed: int, fold: int) -> Path:
    """Named by the fold's place, from 1: its own name is the user's text."""
    return directory / f"seed{seed}-fold{fold + 1}.safetensors"


def is_finished(workdir: Path) -> bool:
    return (workdir / _TABLES["results"]).exists()


@contextlib.contextmanager
def claim(workdir: Path, job: Job) -> Iterator[None]:
    """Holds a folder that is new or has this very job in it. Any other is left untouched."""
    manifest = json.loads(json.dumps(_manifest(job)))
    _check_same(workdir, manifest)
    workdir.mkdir(parents=True, exist_ok=True)
    try:
        lock = filelock.FileLock(workdir / ".lock").acquire(blocking=False)
    except filelock.Timeout as error:
        raise UserError(f"{workdir} is in use by another run. Wait, or choose another.") from error
    with lock:
        _check_same(workdir, manifest)  # Another run may have come and gone since.
        if not (workdir / MANIFEST).exists():
            files.write(workdir / MANIFEST, json.dumps(manifest, indent=2).encode())
        yield


def finish(workdir: Path, tables: dict[str, pd.DataFrame], mistakes: dict[int, np.ndarray]) -> None:
    files.write_arrays(workdir / MISTAKES, {str(clip): wave for clip, wave in mistakes.items()})
    for name, file in _TABLES.items():
        files.write_table(workdir / file, tables[name])


def read(workdir: Path) -> Run:
    manifest = _read_manifest(workdir)
    if not is_finished(workdir):
        raise UserError(f"The run in {workdir} is not finished. Repeat its command to resume it.")
    tables = {}
    for name, file in _TABLES.items():
        with intact(workdir / file) as path:
            tables[name] = files.read_table(path)
    with intact(workdir / MISTAKES) as path:
        mistakes = {int(clip): wave for clip, wave in files.read_arrays(path).items()}
    return Run(manifest, mistakes=mistakes, **tables)


def _manifest(job: Job) -> dict[str, Any]:
    return {
        "format_version": FORMAT_VERSION,
        "data": job.name,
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


def _read_manifest(workdir: Path) -> dict[str, Any]:
    if not (workdir / MANIFEST).is_file():
        raise UserError(f"{workdir} is not a run folder. Give the --workdir of a jaxaudio train.")
    with intact(workdir / MANIFEST) as path:
        manifest = json.loads(path.read_bytes())
        newer = manifest["format_version"] > FORMAT_VERSION
    if newer:
        raise UserError(f"{workdir} was written by a newer jaxaudio. Upgrade to open it.")
    return manifest


def _check_same(workdir: Path, manifest: dict[str, Any]) -> None:
    remedy = "Choose another --workdir; nothing was changed."
    if not (workdir / MANIFEST).exists():
        if workdir.is_file():
            raise UserError(f"{workdir} is a file, not a folder. {remedy}")
        for name in (PROGRESS, WEIGHTS, MISTAKES, REPORT, *_TABLES.values()):
            if (workdir / name).exists():
                raise UserError(f"{workdir} already has a {name} of its own. {remedy}")
        return
    stored = _read_manifest(workdir)
    was, now = flatten(stored["config"]), flatten(manifest["config"])
    if changed := [key for key in was | now if was.get(key) != now.get(key)]:
        details = ", ".join(f"{key} was {was.get(key)}, not {now.get(key)}" for key in changed)
        raise UserError(f"{workdir} holds a run with another config or data: {details}. {remedy}")
    if stored["fingerprint"] != manifest["fingerprint"]:
        raise UserError(f"{workdir} holds a run on other data, labels or splits. {remedy}")


@contextlib.contextmanager
def intact(path: Path) -> Iterator[Path]:
    """Turns a failure to read a stored file into a message that names it."""
    try:
        yield path
    except (OSError, ValueError, KeyError, TypeError, SafetensorError) as error:
        raise UserError(
            f"{path} is missing, damaged or not jaxaudio's ({error}). Restore it from a copy, or "
            "train again with another --workdir."
        ) from error
