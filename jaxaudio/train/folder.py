"""The run folder: what is in it, and how it is written and read (docs/folders.md)."""

import contextlib
import dataclasses
import functools
import platform
import shutil
from importlib import metadata
from pathlib import Path
from typing import Any

import jax
import numpy as np
import pandas as pd
from flax.traverse_util import unflatten_dict
from jaxtyping import Bool, Int

from jaxaudio import kernels
from jaxaudio.errors import UserError
from jaxaudio.train import files, ownership
from jaxaudio.train.job import Job

MANIFEST = ownership.RUN
PROGRESS = "progress"
WEIGHTS = "weights"
MISTAKES = "mistakes.safetensors"
# Written in this order, so a run is finished exactly when results.csv exists.
_TABLES = {name: f"{name}.csv" for name in ("data", "splits", "history", "predictions", "results")}
_OPTIONAL = {name: f"{name}.csv" for name in ("filters", "baselines")}
_SCORES = "scores.safetensors"
_PACKAGES = ("jaxaudio", "jax", "jaxlib", "flax", "optax", "numpy", "scikit-learn", "soundfile")


@dataclasses.dataclass(frozen=True)
class Run:
    """A finished run.

    Attributes:
        mistakes: The waveforms of the worst mistakes, by clip number.
        filters: Each network's filter bank, if it learned one.
        baselines: What MFCCs and a classical classifier made of each test clip, if they ran.
        scores: By seed and fold's place, the logits of that fold's test clips. Empty in runs of
            jaxaudio 0.2 and before.
    """

    manifest: dict[str, Any]
    data: pd.DataFrame
    splits: pd.DataFrame
    history: pd.DataFrame
    predictions: pd.DataFrame
    results: pd.DataFrame
    mistakes: dict[int, np.ndarray]
    filters: pd.DataFrame | None
    baselines: pd.DataFrame | None
    scores: dict[tuple[int, int], np.ndarray]

    @property
    def sounds(self) -> dict[str, list[str]] | None:
        """The classes that each label stands for, if a clip can have several."""
        return self.manifest.get("sounds")

    @functools.cached_property
    def truth(self) -> Bool[np.ndarray, "clips classes"]:
        codes, names = pd.factorize(self.data.label)
        each = [self.sounds[name] if self.sounds else name for name in names]
        return np.array([np.isin(self.manifest["classes"], own) for own in each])[codes]

    def clips(self, fold: str, side: str) -> Int[np.ndarray, " clips"]:
        return self.splits["clip"][
            (self.splits.fold == fold) & (self.splits.side == side)
        ].to_numpy()


def replica_file(directory: Path, seed: int, fold: int) -> Path:
    """Named by the fold's place, from 1: its own name is the user's text."""
    return directory / f"seed{seed}-fold{fold + 1}.safetensors"


def is_finished(workdir: Path) -> bool:
    return (workdir / _TABLES["results"]).exists()


def claim(workdir: Path, about: dict[str, Any]) -> contextlib.AbstractContextManager[None]:
    """Holds a folder that is new or has this very manifest in it. Any other is left untouched."""
    owned = (PROGRESS, WEIGHTS, MISTAKES, _SCORES, *_OPTIONAL.values(), *_TABLES.values())
    return ownership.claim(workdir / MANIFEST, about | _machine(), owned)


def finish(
    workdir: Path,
    tables: dict[str, pd.DataFrame],
    mistakes: dict[int, np.ndarray],
    scores: dict[tuple[int, int], np.ndarray],
) -> None:
    files.write_arrays(workdir / MISTAKES, {str(clip): wave for clip, wave in mistakes.items()})
    files.write_arrays(
        workdir / _SCORES, {f"seed{s}-fold{f + 1}": x for (s, f), x in scores.items()}
    )
    for name, file in (_OPTIONAL | _TABLES).items():
        if name in tables:
            files.write_table(workdir / file, tables[name])


def tidy(workdir: Path) -> None:
    """Deletes a finished run's checkpoints."""
    with contextlib.suppress(FileNotFoundError):
        shutil.rmtree(workdir / PROGRESS)


def read_manifest(workdir: Path) -> dict[str, Any]:
    """Of a finished run."""
    if (workdir / ownership.STUDY).exists():
        raise UserError(f"{workdir} is a study. Give one of its runs, in cells/KEY/seeds*.")
    if not (workdir / MANIFEST).is_file():
        raise UserError(f"{workdir} is not a run's or a study's folder. Give its --workdir.")
    manifest = ownership.read_manifest(workdir / MANIFEST)
    if not is_finished(workdir):
        raise UserError(f"The run in {workdir} is not finished. Repeat its command to resume it.")
    return manifest


def read(workdir: Path) -> Run:
    manifest = read_manifest(workdir)
    if "classes" not in manifest:
        raise UserError(f"{workdir} holds an autoencoder, not a classifier. Use align or repeats.")
    tables: dict[str, Any] = {}
    for name, file in (_TABLES | _OPTIONAL).items():
        with files.intact(workdir / file) as path:
            tables[name] = files.read_table(path) if name in _TABLES or path.exists() else None
    with files.intact(workdir / MISTAKES) as path:
        mistakes = {int(clip): wave for clip, wave in files.read_arrays(path).items()}
    scores = {}
    with files.intact(workdir / _SCORES) as path:
        for name, logits in (files.read_arrays(path) if path.exists() else {}).items():
            seed, fold = name.removeprefix("seed").split("-fold")
            scores[int(seed), int(fold) - 1] = logits
    return Run(manifest, mistakes=mistakes, scores=scores, **tables)


def read_weights(workdir: Path, seed: int, fold: int) -> dict[str, Any]:
    with files.intact(replica_file(workdir / WEIGHTS, seed, fold)) as path:
        return unflatten_dict(files.read_arrays(path), sep="/")


def manifest(job: Job) -> dict[str, Any]:
    sounds = dict(zip(job.clips.label, job.clips.sounds, strict=True))
    return {
        "data": job.name,
        "source": str(job.source),
        "fingerprint": job.fingerprint,
        "config": job.config.to_dict(),
        "classes": job.classes,
        "folds": [fold.name for fold in job.folds],
        "split_rule": job.rule,
        "notes": job.notes,
    } | ({"sounds": sounds} if job.trainer.multi_label else {})


def _machine() -> dict[str, Any]:
    return {
        "kernel": kernels.default_form(),
        "devices": f"{jax.device_count()} {jax.devices()[0].device_kind}",
        "versions": {"python": platform.python_version()}
        | {package: metadata.version(package) for package in _PACKAGES},
    }
