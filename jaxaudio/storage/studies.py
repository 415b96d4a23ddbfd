"""The study folder: the cells that all its studies share, and each study's findings."""

import contextlib
import dataclasses
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pandas as pd

from jaxaudio.errors import UserError
from jaxaudio.storage import claims, files, manifests

CELLS, SLURM, _STUDIES = "cells", "slurm", "studies"
_TABLES = ("cells", "arms", "comparisons", "correlations", "budgets", "results", "claims")
FIRST_SEEDS = 2  # Of a study that drops its losers.
_KEYS = "name question size data clips classes groups split_rule notes config figures"


@dataclasses.dataclass(frozen=True)
class Findings:
    """A finished study. A table is empty if the study had no use for it, or no cell trained."""

    manifest: dict[str, Any]
    cells: pd.DataFrame
    arms: pd.DataFrame
    comparisons: pd.DataFrame
    correlations: pd.DataFrame
    budgets: pd.DataFrame
    results: pd.DataFrame
    claims: pd.DataFrame


@contextlib.contextmanager
def claim(
    workdir: Path, fingerprint: str, about: dict[str, Any], complete: claims.Complete = dict
) -> Iterator[None]:
    """Holds a folder of studies on this data, unless it has this study with another config."""
    manifest = {"data": about["data"], "fingerprint": fingerprint}
    owned = [CELLS, SLURM, _STUDIES, *(f"{table}.csv" for table in _TABLES)]
    with claims.claim(workdir / claims.STUDY, manifest, owned):
        if (path := _file(workdir, about["name"])).exists():
            was, now = (
                complete(study["config"]) | {"size": study["size"], "num_seeds": None}
                for study in (_read(path).manifest, about)
            )
            claims.check_config(workdir, was, now)
        yield


def finish(workdir: Path, about: dict[str, Any], tables: dict[str, pd.DataFrame]) -> None:
    """Stores a study in one file, so that it is never half old. Then exports all the tables."""
    rows = {name: json.loads(table.to_json(orient="records")) for name, table in tables.items()}
    manifests.write(_file(workdir, about["name"]), about | {"tables": rows})
    studies = read(workdir)
    for name in _TABLES:
        export(workdir, name, {own.manifest["name"]: getattr(own, name) for own in studies})


def export(workdir: Path, name: str, by_study: dict[str, pd.DataFrame]) -> None:
    """Writes one kind of table for all the folder's studies, unless none has any rows."""
    if len(table := pd.concat(by_study, names=["study"])):
        files.write_table(workdir / f"{name}.csv", table.reset_index("study"))


def winner_file(workdir: Path, name: str) -> Path:
    return workdir / _STUDIES / f"{name}_winner.py"


def read(workdir: Path) -> list[Findings]:
    """Returns every finished study in the folder, by name."""
    found = [_read(path) for path in sorted((workdir / _STUDIES).glob("[!.]*.json"))]
    if not found:
        raise UserError(f"The study in {workdir} is not finished. Repeat its command to resume it.")
    return found


def one(workdir: Path, name: str) -> Findings:
    return _read(_file(workdir, name))


def _read(path: Path) -> Findings:
    stored = manifests.read(path)
    with files.intact(path):
        manifest = {key: stored[key] for key in _KEYS.split()}
        manifest["dropped"] = stored.get("dropped", [])
        tables = {name: pd.DataFrame(stored["tables"].get(name)) for name in _TABLES}
        if (tables["cells"]["error"] == "").any() and tables["arms"].empty:
            raise KeyError("arms")
    # JSON has no NaN, and a column of nothing but nulls would come back as None.
    return Findings(manifest, **{name: t.fillna(float("nan")) for name, t in tables.items()})


def _file(workdir: Path, name: str) -> Path:
    return workdir / _STUDIES / f"{name}.json"
