"""JSON files that describe a folder. Each states its format version, and has its own checksum."""

import hashlib
import json
from pathlib import Path
from typing import Any

from jaxaudio.errors import UserError
from jaxaudio.storage import files

FORMAT_VERSION = 4


def write(path: Path, manifest: dict[str, Any]) -> None:
    content = _as_stored({"format_version": FORMAT_VERSION} | manifest)
    content.pop("checksum", None)
    files.write(path, json.dumps(content | {"checksum": digest(content)}, indent=2).encode())


def read(path: Path, remedy: str = files.TRAIN_AGAIN) -> dict[str, Any]:
    """Returns what `write` was given, with its `format_version`."""
    with files.intact(path, remedy):
        manifest = json.loads(path.read_bytes())
        if manifest["format_version"] > FORMAT_VERSION:
            raise UserError(f"{path} was written by a newer jaxaudio. Upgrade to open it.")
        checksum = manifest.pop("checksum", None)
        if has_checksums(manifest) and checksum != digest(manifest):
            raise ValueError("it has changed since it was written")
    return manifest


def has_checksums(manifest: dict[str, Any]) -> bool:
    return manifest["format_version"] >= 2


def digest(content: dict[str, Any] | list[Any]) -> str:
    """Returns a digest of the content, whatever the order of its keys or the layout of its text."""
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()


def differences(stored: dict[str, Any], wanted: dict[str, Any]) -> str:
    """Says which nested keys differ, and how. It is empty if none does."""
    from flax.traverse_util import flatten_dict  # It imports JAX, which `review` starts without.

    was, now = (flatten_dict(_as_stored(values), sep=".") for values in (stored, wanted))
    changed = [key for key in was | now if was.get(key) != now.get(key)]
    return ", ".join(f"{key} was {was.get(key)}, not {now.get(key)}" for key in changed)


def _as_stored(values: dict[str, Any]) -> dict[str, Any]:
    return json.loads(json.dumps(values))
