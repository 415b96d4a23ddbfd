"""Who may write to a folder: one process at a time, and only for the work that began it."""

import contextlib
import json
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import filelock

from jaxaudio.config import flatten
from jaxaudio.errors import UserError
from jaxaudio.train import files

FORMAT_VERSION = 1
REPORT = "report.html"
RUN, STUDY = "run.json", "study.json"
_REMEDY = "Choose another --workdir; nothing was changed."


@contextlib.contextmanager
def claim(path: Path, manifest: dict[str, Any], owned: Iterable[str]) -> Iterator[None]:
    """Locks the folder of the manifest at `path`, and writes that if it is new.

    Args:
        path: Where the manifest belongs.
        manifest: Its `fingerprint`, and its `config` if any, must be those already stored.
        owned: What else will be written, so must not be there if the folder is new.
    """
    workdir = path.parent
    _check(path, manifest, owned)
    with lock(workdir):
        _check(path, manifest, owned)  # Another run may have come and gone since.
        if not path.exists():
            write_manifest(path, manifest)
        yield


def lock(folder: Path) -> contextlib.AbstractContextManager[Any]:
    """Makes a folder if need be, and holds it against other processes."""
    folder.mkdir(parents=True, exist_ok=True)
    try:
        return filelock.FileLock(folder / ".lock").acquire(blocking=False)
    except filelock.Timeout as error:
        raise UserError(f"{folder} is in use by another run. Wait, or choose another.") from error


def write_manifest(path: Path, manifest: dict[str, Any]) -> None:
    files.write(path, json.dumps({"format_version": FORMAT_VERSION} | manifest, indent=2).encode())


def read_manifest(path: Path) -> dict[str, Any]:
    with files.intact(path):
        manifest = json.loads(path.read_bytes())
        newer = manifest["format_version"] > FORMAT_VERSION
    if newer:
        raise UserError(f"{path} was written by a newer jaxaudio. Upgrade to open it.")
    return manifest


def check_config(workdir: Path, stored: dict[str, Any], config: dict[str, Any]) -> None:
    was, now = flatten(stored), flatten(json.loads(json.dumps(config)))
    if changed := [key for key in was | now if was.get(key) != now.get(key)]:
        details = ", ".join(f"{key} was {was.get(key)}, not {now.get(key)}" for key in changed)
        raise UserError(f"{workdir} holds results of another config or data: {details}. {_REMEDY}")


def _check(path: Path, manifest: dict[str, Any], owned: Iterable[str]) -> None:
    workdir = path.parent
    if workdir.is_file():
        raise UserError(f"{workdir} is a file, not a folder. {_REMEDY}")
    if not path.exists():
        for name in (RUN, STUDY, REPORT, *owned):
            if (workdir / name).exists():
                raise UserError(f"{workdir} already has a {name} of its own. {_REMEDY}")
        return
    stored = read_manifest(path)
    check_config(workdir, stored.get("config", {}), manifest.get("config", {}))
    if stored.get("fingerprint") != manifest["fingerprint"]:
        raise UserError(
            f"{workdir} holds results of other data, labels or splits, or of another version of "
            f"your own model or augmentation. {_REMEDY}"
        )
