"""Who may write to a folder: one process at a time, and only for the work that began it."""

import contextlib
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import filelock

from jaxaudio.errors import UserError
from jaxaudio.storage import files, manifests

REPORT = "report.html"
# The manifests that mark a folder as a run, as studies of one data set or of several, or as the
# record of a table of detections.
RUN, STUDY, POOL, BATCH = "run.json", "study.json", "pool.json", "batch.json"
_REMEDY = "Choose another --workdir; nothing was changed."

Complete = Callable[[dict[str, Any]], dict[str, Any]]


@contextlib.contextmanager
def claim(
    path: Path, manifest: dict[str, Any], owned: Iterable[str], complete: Complete = dict
) -> Iterator[None]:
    """Locks the folder of the manifest at `path`, and writes that if it is new.

    Args:
        path: Where the manifest belongs.
        manifest: Its `fingerprint`, and its `config` if any, must be those already stored.
        owned: What else will be written, so must not be there if the folder is new.
        complete: Gives a stored config the keys that have been added since.
    """
    workdir = path.parent
    _check(path, manifest, owned, complete)
    with lock(workdir):
        _check(path, manifest, owned, complete)  # Another run may have come and gone since.
        if not path.exists():
            manifests.write(path, manifest)
        yield


def lock(folder: Path, wait: bool = False) -> contextlib.AbstractContextManager[Any]:
    """Makes a folder if need be, and holds it against other processes."""
    folder.mkdir(parents=True, exist_ok=True)
    try:
        return filelock.FileLock(folder / ".lock").acquire(blocking=wait)
    except filelock.Timeout as error:
        raise UserError(f"{folder} is in use by another run. Wait, or choose another.") from error


def check_config(workdir: Path, stored: dict[str, Any], config: dict[str, Any]) -> None:
    if details := manifests.differences(stored, config):
        raise UserError(f"{workdir} holds results of another config or data: {details}. {_REMEDY}")


def _check(path: Path, manifest: dict[str, Any], owned: Iterable[str], complete: Complete) -> None:
    workdir = path.parent
    if workdir.is_file():
        raise UserError(f"{workdir} is a file, not a folder. {_REMEDY}")
    if not path.exists():
        for name in (RUN, STUDY, POOL, REPORT, *owned):
            if (workdir / name).exists():
                raise UserError(f"{workdir} already has a {name} of its own. {_REMEDY}")
        return
    stored = manifests.read(path)
    with files.intact(path):
        check_config(workdir, complete(stored.get("config", {})), manifest.get("config", {}))
        if stored["fingerprint"] != manifest["fingerprint"]:
            raise UserError(
                f"{workdir} holds results of other data, labels or splits, or of another version "
                f"of your own code or pretrained network. {_REMEDY}"
            )
