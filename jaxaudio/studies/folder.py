"""The study folder: the cells that all its studies share, and each study's findings."""

import contextlib
import dataclasses
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pandas as pd

from jaxaudio.errors import UserError
from jaxaudio.studies import cells, cluster
from jaxaudio.studies.catalogue import Plan
from jaxaudio.train import files, ownership

MANIFEST = ownership.STUDY
_STUDIES = "studies"
_TABLES = ("cells", "arms", "comparisons", "correlations", "budgets", "results")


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


@contextlib.contextmanager
def claim(workdir: Path, plan: Plan) -> Iterator[None]:
    """Holds a folder of studies on this data, unless it has this study with another config."""
    manifest = {"data": plan.corpus.name, "fingerprint": plan.corpus.fingerprint}
    owned = [cells.FOLDER, cluster.FOLDER, _STUDIES, *(f"{table}.csv" for table in _TABLES)]
    with ownership.claim(workdir / MANIFEST, manifest, owned):
        if (path := _file(workdir, plan.name)).exists():
            stored = ownership.read_manifest(path)
            was = stored["config"] | {"size": stored["size"], "num_seeds": None}
            now = plan.base.config.to_dict() | {"size": plan.size, "num_seeds": None}
            ownership.check_config(workdir, was, now)
        yield


def finish(workdir: Path, plan: Plan, tables: dict[str, pd.DataFrame]) -> None:
    """Stores a study in one file, so that it is never half old. Then exports all the tables."""
    base = plan.base
    manifest = {
        "name": plan.name,
        "question": plan.study.question,
        "size": plan.size,
        "data": base.name,
        "clips": len(base.clips),
        "classes": base.classes,
        "groups": int(base.clips.group.nunique()),
        "split_rule": base.rule,
        "notes": plan.notes,
        "config": base.config.to_dict(),
        "figures": [dataclasses.asdict(figure) for figure in plan.study.figures],
        "tables": {name: json.loads(t.to_json(orient="records")) for name, t in tables.items()},
    }
    ownership.write_manifest(_file(workdir, plan.name), manifest)
    studies = read(workdir)
    for name in _TABLES:
        table = pd.concat({s.manifest["name"]: getattr(s, name) for s in studies}, names=["study"])
        if len(table):
            files.write_table(workdir / f"{name}.csv", table.reset_index("study"))


def read(workdir: Path) -> list[Findings]:
    """Every finished study in the folder, by name."""
    found = []
    for path in sorted((workdir / _STUDIES).glob("[!.]*.json")):
        manifest = ownership.read_manifest(path)
        with files.intact(path):
            stored = manifest.pop("tables")
            tables = {name: pd.DataFrame(stored.get(name)) for name in _TABLES}
        # JSON has no NaN, and a column of nothing but nulls would come back as None.
        found.append(Findings(manifest, **{k: t.fillna(float("nan")) for k, t in tables.items()}))
    if not found:
        raise UserError(f"The study in {workdir} is not finished. Repeat its command to resume it.")
    return found


def _file(workdir: Path, name: str) -> Path:
    return workdir / _STUDIES / f"{name}.json"
