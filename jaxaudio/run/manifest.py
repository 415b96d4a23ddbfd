"""What a run's folder says of the job, and of the machine that it ran on."""

import contextlib
import platform
from importlib import metadata
from pathlib import Path
from typing import Any

import jax

from jaxaudio import kernels
from jaxaudio.data.dataset import Corpus
from jaxaudio.run import config as configs
from jaxaudio.run.detecting import Plan
from jaxaudio.run.job import Job
from jaxaudio.storage import manifests, runs

_PACKAGES = ("jaxaudio", "jax", "jaxlib", "flax", "optax", "numpy", "scikit-learn", "av")


def of(job: Job, detector: Plan | None = None) -> dict[str, Any]:
    manifest = {
        "data": job.name,
        "source": str(job.source),
        "fingerprint": job.fingerprint,
        "config": configs.as_stored(job.config),
        "classes": job.classes,
        "folds": [fold.name for fold in job.folds],
        "split_rule": job.rule,
        "notes": job.notes,
    }
    if job.lesson.task.several:
        manifest["sounds"] = dict(zip(job.clips.label, job.clips.sounds, strict=True))
    if job.network:
        manifest["network"] = job.network
    if job.ears:
        manifest["ears"] = job.ears
    return (_with_detector(manifest, detector) if detector else manifest) | machine()


def of_detector(
    plan: Plan, corpus: Corpus, ears: dict[str, str], notes: list[str]
) -> dict[str, Any]:
    """Returns the manifest of a run that has no classifier."""
    manifest = {
        "data": corpus.name,
        "source": str(corpus.source),
        "fingerprint": corpus.fingerprint,
        "config": configs.as_stored(plan.config),
        "ears": ears,
    }
    manifest = _with_detector(manifest, plan)
    manifest[runs.DETECTOR] |= {"is_alone": True, "notes": corpus.notes + plan.notes + notes}  # type: ignore[operator]
    return manifest | machine()


def _with_detector(manifest: dict[str, Any], plan: Plan) -> dict[str, Any]:
    fingerprint = manifests.digest([manifest["fingerprint"], plan.about["grid"], plan.others])
    return manifest | {"fingerprint": fingerprint, runs.DETECTOR: plan.about}


def claim(workdir: Path, manifest: dict[str, Any]) -> contextlib.AbstractContextManager[None]:
    """Holds a folder that is new, or whose run has this manifest's data and config."""
    return runs.claim(workdir, manifest, configs.completed)


def machine() -> dict[str, Any]:
    return {
        "kernel": kernels.default_form(),
        "devices": f"{jax.device_count()} {jax.devices()[0].device_kind}",
        "versions": {"python": platform.python_version()}
        | {package: metadata.version(package) for package in _PACKAGES},
    }
