"""Owns a batch's output, and the folder beside it from which that can be written again."""

import contextlib
import dataclasses
import hashlib
import json
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from jaxaudio.data import audio
from jaxaudio.errors import UserError
from jaxaudio.predict.detect import Options
from jaxaudio.predict.ensemble import Ensemble
from jaxaudio.train import files, ownership

_ABOUT = "batch.json"
_REMEDY = "Choose another --output; nothing was changed."


def folder(output: Path) -> Path:
    return output.with_name(f"{output.name}.parts")


def beside(output: Path, ending: str) -> Path:
    return output.with_name(f"{output.stem}.{ending}")


@contextlib.contextmanager
def claim(output: Path, model: Ensemble, options: Options, form: str) -> Iterator[Path]:
    """Holds the output's folder, unless that is of another run or other options."""
    manifest = model.run.manifest
    about: dict[str, Any] = dataclasses.asdict(options) | {
        "format": form,
        "networks": model.networks,
        "run": hashlib.sha256(json.dumps(manifest, sort_keys=True).encode()).hexdigest()[:12],
    }
    parts = folder(output)
    with ownership.lock(parts):
        if not (parts / _ABOUT).exists():
            files.write(parts / _ABOUT, json.dumps(about).encode())
        with files.intact(parts / _ABOUT) as path:
            stored = json.loads(path.read_bytes())
        if changed := [key for key in about if stored.get(key) != about[key]]:
            details = ", ".join(f"{key} was {stored.get(key)}, not {about[key]}" for key in changed)
            raise UserError(f"{parts} holds another batch: {details}. {_REMEDY}")
        yield parts


def check(output: Path, targets: Iterable[Path]) -> None:
    """Refuses to replace a file, unless it is just as this batch wrote it."""
    for path in targets:
        if path.is_dir() or (path.exists() and not _receipt(output, audio.digest(path)).exists()):
            raise UserError(f"{path} exists, and is not as this batch left it. {_REMEDY}")


def write(output: Path, path: Path, texts: Iterable[str]) -> None:
    check(output, [path])
    digest = hashlib.sha256()
    with files.writing(path) as stream:
        for text in texts:
            stream.write(content := text.encode())
            digest.update(content)
        _receipt(output, digest.hexdigest()).touch()  # Before the file takes its place.


def _receipt(output: Path, digest: str) -> Path:
    return folder(output) / f"{digest[:24]}.written"
