"""The run folder: what is in it, and how it is written and read (docs/reference/folders.md)."""

import contextlib
import dataclasses
import functools
import hashlib
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from flax.traverse_util import flatten_dict, unflatten_dict
from jaxtyping import Bool, Int

from jaxaudio.errors import UserError
from jaxaudio.storage import claims, files, manifests, version1

PROGRESS = "progress"
WEIGHTS = "weights"
DETECTOR = "detector"  # Its folder, and its part of the manifest.
_STATE = "@"  # Starts the name of an array that is not a weight, such as a running mean.
_CHECKSUMS = "checksums.json"
_RESULTS = "results.csv"  # Written last, so a run is finished exactly when it exists.
_TABLES = ("data", "splits", "history", "predictions", "results")
_OPTIONAL_TABLES = ("filters", "baselines", "decisions")
_ARRAYS = ("mistakes", "scores", "probe", "prints", "ear")


@dataclasses.dataclass(frozen=True)
class Run:
    """A finished run.

    Attributes:
        mistakes: The waveforms of the worst mistakes, by clip number.
        filters: Each network's filter bank, if it learned one.
        baselines: What MFCCs and a classical classifier made of each test clip, if they ran.
        decisions: Each network's calibration and thresholds. Earlier runs have none.
        scores: By seed and fold's place, the logits of that fold's test clips. Empty in runs of
            jaxaudio 0.2 and before.
        probe: If the run has a user's own code, some `waves`, and the `logits` that they got
            from the `network` with that seed and fold's place.
        prints: Of the files that it trained on, by their digests. Not in a study's cells.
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
    decisions: pd.DataFrame | None
    scores: dict[tuple[int, int], np.ndarray]
    probe: dict[str, np.ndarray]
    prints: dict[str, np.ndarray]

    @property
    def sounds(self) -> dict[str, list[str]] | None:
        """The classes that each label stands for, if a clip can have several."""
        return self.manifest.get("sounds")

    @functools.cached_property
    def truth(self) -> Bool[np.ndarray, "clips classes"]:
        codes, names = pd.factorize(self.data.label)
        each = [self.sounds[name] if self.sounds else name for name in names]
        return np.array([np.isin(self.manifest["classes"], own) for own in each])[codes]

    @property
    def grouped_predictions(self) -> pd.DataFrame:
        """The predictions with each clip's `group`, as the statistics need them."""
        clips = self.predictions["clip"].to_numpy(int)
        return self.predictions.assign(group=self.data.group.to_numpy()[clips])

    def clips(self, fold: str, side: str) -> Int[np.ndarray, " clips"]:
        return self.splits["clip"][
            (self.splits.fold == fold) & (self.splits.side == side)
        ].to_numpy()


def replica_name(seed: int, fold: int) -> str:
    """Names a network by its fold's place, from 1, since a fold's own name is the user's text."""
    return f"seed{int(seed)}-fold{fold + 1}"


def replica_file(directory: Path, seed: int, fold: int) -> Path:
    return directory / f"{replica_name(seed, fold)}.safetensors"


def is_finished(workdir: Path) -> bool:
    return (workdir / _RESULTS).exists()


def claim(
    workdir: Path, manifest: dict[str, Any], complete: claims.Complete = dict
) -> contextlib.AbstractContextManager[None]:
    """Holds a folder that is new or has this very manifest in it. Any other is left untouched."""
    tables = [f"{name}.csv" for name in (*_TABLES, *_OPTIONAL_TABLES)]
    arrays = [f"{name}.safetensors" for name in _ARRAYS]
    owned = (PROGRESS, WEIGHTS, DETECTOR, _CHECKSUMS, *arrays, *tables)
    return claims.claim(workdir / claims.RUN, manifest, owned, complete)


def finish(
    workdir: Path, tables: Mapping[str, pd.DataFrame], **arrays: Mapping[str, np.ndarray]
) -> None:
    """Writes the tables and the files of arrays by their names, and the checksums of all."""
    written = sorted((workdir / WEIGHTS).glob("seed*.safetensors"))
    for name, content in arrays.items():
        written.append(workdir / f"{name}.safetensors")
        files.write_arrays(written[-1], content)
    for name in sorted(tables.keys() - {"results"}):
        written.append(workdir / f"{name}.csv")
        files.write_table(written[-1], tables[name])
    results = files.as_csv(tables["results"])
    digests = {path.relative_to(workdir).as_posix(): files.digest(path) for path in written}
    digests[_RESULTS] = hashlib.sha256(results).hexdigest()
    manifests.write(workdir / _CHECKSUMS, {"sha256": digests})
    files.write(workdir / _RESULTS, results)


def tidy(workdir: Path) -> None:
    """Deletes a finished run's checkpoints."""
    with contextlib.suppress(FileNotFoundError):
        shutil.rmtree(workdir / PROGRESS)


def holds_autoencoder(workdir: Path) -> bool:
    return "examples" in _manifest(workdir)


def holds_detector(workdir: Path) -> bool:
    return DETECTOR in _manifest(workdir)


def holds_classifier(workdir: Path) -> bool:
    """Says whether a run has one, and not an autoencoder or a detector alone."""
    manifest = _manifest(workdir)
    return "examples" not in manifest and not manifest.get(DETECTOR, {}).get("is_alone")


def open_checked(workdir: Path) -> dict[str, Any]:
    """Returns a finished run's manifest, once all of its files have proved to be as written."""
    manifest = _manifest(workdir)
    if not is_finished(workdir):
        raise UserError(f"The run in {workdir} is not finished. Repeat its command to resume it.")
    if not manifests.has_checksums(manifest):
        version1.check(workdir, manifest)
        return manifest
    with files.intact(workdir / _CHECKSUMS) as path:
        digests = manifests.read(path)["sha256"]
        if not all(map(files.stays_inside, map(Path, digests))):
            raise ValueError("it names a file outside the folder")
    for name, digest in digests.items():
        with files.intact(workdir / name) as path:
            if not path.is_file() or files.digest(path) != digest:
                raise ValueError("it is not as it was written")
    return manifest


def read(workdir: Path) -> Run:
    if holds_autoencoder(workdir):
        raise UserError(f"{workdir} holds an autoencoder, not a classifier. Use align or repeats.")
    if not holds_classifier(workdir):
        raise UserError(f"{workdir} holds only a detector. For this, train with --config=scratch.")
    manifest = open_checked(workdir)
    tables: dict[str, Any] = {name: read_table(workdir, name) for name in _TABLES}
    for name in _OPTIONAL_TABLES:
        tables[name] = read_table(workdir, name) if (workdir / f"{name}.csv").exists() else None
    with files.intact(workdir / "mistakes.safetensors") as path:
        mistakes = {int(clip): wave for clip, wave in files.read_arrays(path).items()}
    scores = {}
    with files.intact(workdir / "scores.safetensors"):
        for name, logits in read_arrays(workdir, "scores").items():
            seed, fold = name.removeprefix("seed").split("-fold")
            scores[int(seed), int(fold) - 1] = logits
    probe, prints = (read_arrays(workdir, name) for name in ("probe", "prints"))
    return Run(manifest, mistakes=mistakes, scores=scores, probe=probe, prints=prints, **tables)


def read_arrays(workdir: Path, name: str) -> dict[str, np.ndarray]:
    """Returns the arrays of one of a run's files, or none if the run has no such file."""
    with files.intact(workdir / f"{name}.safetensors") as path:
        return files.read_arrays(path) if path.exists() else {}


def read_table(workdir: Path, name: str) -> pd.DataFrame:
    with files.intact(workdir / f"{name}.csv") as path:
        return files.read_table(path)


def write_weights(workdir: Path, seed: int, fold: int, variables: Mapping[str, Any]) -> None:
    state = {_STATE + name: own for name, own in variables.items() if name != "params"}
    arrays = flatten_dict({**variables["params"], **state}, sep="/")
    files.write_arrays(replica_file(workdir / WEIGHTS, seed, fold), arrays)


def read_weights(workdir: Path, seed: int, fold: int) -> dict[str, Any]:
    """Returns a network's variables, as Flax takes them: its `params`, and any state."""
    with files.intact(replica_file(workdir / WEIGHTS, seed, fold)) as path:
        params = unflatten_dict(files.read_arrays(path), sep="/")
    state = {name[1:]: params.pop(name) for name in [*params] if name.startswith(_STATE)}
    return {"params": params, **state}


def _manifest(workdir: Path) -> dict[str, Any]:
    if (workdir / claims.STUDY).exists():
        raise UserError(f"{workdir} is a study. Give one of its runs, in cells/KEY/seeds*.")
    if (workdir / claims.POOL).exists():
        raise UserError(f"{workdir} is a study. Give one of its runs, in sets/*/cells/KEY/seeds*.")
    if not (workdir / claims.RUN).is_file():
        within = min(workdir.glob(f"*/{claims.RUN}"), default=None)
        raise UserError(
            f"{workdir} is not a run's or a study's folder. Give the folder that was the --workdir "
            f"of train{f', such as {within.parent}' if within else ''}."
        )
    return manifests.read(workdir / claims.RUN)
