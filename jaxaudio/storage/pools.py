"""The folder of studies over several data sets. Each set has an ordinary study folder in it."""

import contextlib
import re
from collections.abc import Mapping
from pathlib import Path

from jaxaudio.errors import UserError
from jaxaudio.storage import claims, files, manifests, studies
from jaxaudio.storage.studies import Findings

TABLES = ("arms", "comparisons", "claims", "correlations")
_SETS, _POOLED = "sets", "pooled"


def claim(workdir: Path) -> contextlib.AbstractContextManager[None]:
    owned = [_SETS, _POOLED, *(f"{table}.csv" for table in TABLES)]
    return claims.claim(workdir / claims.POOL, {"fingerprint": None}, owned)


def home(workdir: Path, name: str, fingerprint: str) -> Path:
    """Returns the study folder of one data set. Two sets may have one name."""
    return workdir / _SETS / f"{re.sub(r'[^A-Za-z0-9-]+', '_', name)[:40]}-{fingerprint[:8]}"


def finish(workdir: Path, study: str, homes: Mapping[str, Path]) -> None:
    """Notes which sets a study is pooled over, by their names for the reader."""
    sets = [[name, path.name] for name, path in homes.items()]
    manifests.write(workdir / _POOLED / f"{study}.json", {"name": study, "sets": sets})


def read(workdir: Path) -> list[dict[str, Findings]]:
    """Returns every finished study's findings, by the set."""
    found = []
    for path in sorted((workdir / _POOLED).glob("[!.]*.json")):
        stored = manifests.read(path)
        with files.intact(path, "repeat the study's command"):
            homes = {name: Path(_SETS, folder) for name, folder in stored["sets"]}
            if not all(map(files.stays_inside, [*homes.values(), Path(stored["name"])])):
                raise ValueError("it names a folder outside its own")
            found.append(
                {n: studies.one(workdir / own, stored["name"]) for n, own in homes.items()}
            )
    if not found:
        raise UserError(f"The study in {workdir} is not finished. Repeat its command to resume it.")
    return found
