"""Owns a batch's output, and the record beside it from which that is written."""

import contextlib
import dataclasses
import hashlib
import json
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from jaxaudio import slurm
from jaxaudio.errors import UserError
from jaxaudio.predict import detect, upgrade
from jaxaudio.run.finder import Finder
from jaxaudio.run.model import Model
from jaxaudio.storage import claims, detections, files, manifests

REMEDY = "Choose another --output; nothing was changed."


def beside(output: Path, ending: str) -> Path:
    return output.with_name(f"{output.stem}.{ending}")


def array(output: Path, options: str | None) -> slurm.Array | None:
    """Returns the job array that --slurm asks for, if any. Its logs go beside the output."""
    return None if options is None else slurm.array(beside(output.resolve(), "slurm"), options)


def _check_same_batch(output: Path, stored: dict[str, Any], about: dict[str, Any]) -> None:
    if stored.get("run") != about["run"]:
        raise UserError(f"{output} holds the detections of another run. {REMEDY}")
    # `banded` follows from the options, so it is named only if nothing else differs.
    for keys in [key for key in about if key != "banded"], [*about]:
        was, now = ({key: own.get(key) for key in keys} for own in (stored, about))
        if details := manifests.differences(was, now):
            raise UserError(f"{output} was made with other options: {details}. {REMEDY}")


@contextlib.contextmanager
def claim(
    output: Path, model: Model, options: detect.Options, form: str, recordings: Sequence[Path]
) -> Iterator[detections.Record]:
    """Holds the output's record, unless that is of another run or other options."""
    run = manifests.digest(model.run.manifest)[:12]
    about = dataclasses.asdict(options) | {"format": form, "networks": model.networks, "run": run}
    if isinstance(model, Finder) and options.rows == "events":
        about["banded"] = True
    parts = detections.folder(output)
    path = parts / claims.BATCH
    with claims.lock(parts):
        if not any(parts.glob("[!.]*")):
            manifests.write(path, about)
        with files.intact(path, detections.REMEDY):
            stored = {**json.loads(path.read_bytes())}
            is_version_1 = "format_version" not in stored
        stored = stored if is_version_1 else manifests.read(path, detections.REMEDY)
        _check_same_batch(output, stored, about)
        record = detections.Record(parts, stored)
        if is_version_1:
            upgrade.from_version_1(record, output, recordings, model.decision.names)
        record.about["classes"] = [*model.thresholds.index]
        yield record


def check(output: Path, targets: Iterable[Path]) -> None:
    """Refuses to replace a file, unless it is just as this batch wrote it."""
    for path in targets:
        if path.is_dir() or (path.exists() and not _receipt(output, files.digest(path)).exists()):
            raise UserError(f"{path} exists, and is another output's, or has been edited. {REMEDY}")


def write(output: Path, path: Path, texts: Iterable[str]) -> None:
    check(output, [path])
    digest = hashlib.sha256()
    with files.writing(path) as stream:
        for text in texts:
            stream.write(content := text.encode())
            digest.update(content)
        _receipt(output, digest.hexdigest()).touch()  # Before the file takes its place.


def _receipt(output: Path, digest: str) -> Path:
    return detections.folder(output) / f"{digest[:24]}.written"
