"""A run's detector as it is stored, in the folder `detector` of the run.

See docs/reference/folders.md.
"""

import dataclasses
import functools
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from flax.traverse_util import unflatten_dict

from jaxaudio.storage import runs

_TABLES = ("data", "stretches", "marks", "thresholds", "errors")


@dataclasses.dataclass(frozen=True)
class DetectorRun:
    """A finished run's detector.

    Attributes:
        data: The files that the final head learned from.
        stretches: What was held out. `events` and `marks` are in those, for each seed.
        errors: The worst of them, whose `sounds` are kept by their row.
        head: The final head's weights.
    """

    workdir: Path
    manifest: dict[str, Any]
    results: pd.DataFrame
    data: pd.DataFrame
    stretches: pd.DataFrame
    marks: pd.DataFrame
    thresholds: pd.DataFrame
    errors: pd.DataFrame
    sounds: dict[str, np.ndarray]
    head: dict[str, Any]
    templates: dict[str, np.ndarray]
    prints: dict[str, np.ndarray]

    @property
    def about(self) -> dict[str, Any]:
        return self.manifest[runs.DETECTOR]

    @functools.cached_property
    def events(self) -> pd.DataFrame:
        """It is large, and most commands do not need it."""
        return runs.read_table(self.workdir, named("events"))

    def gives(self, rows: str) -> bool:
        """Says whether this kind of rows is the detector's, even in a run with a classifier."""
        return rows == "events" or self.about["leads"]


def named(name: str) -> str:
    """Returns the name by which `runs.finish` writes one of a detector's files."""
    return f"{runs.DETECTOR}/{name}"


def read(workdir: Path) -> DetectorRun | None:
    """Returns a run's detector, if it has one."""
    if not runs.holds_detector(workdir):
        return None
    return DetectorRun(
        workdir,
        runs.open_checked(workdir),
        runs.read_table(workdir, "results"),
        **{name: runs.read_table(workdir, named(name)) for name in _TABLES},
        sounds=runs.read_arrays(workdir, named("errors")),
        head=unflatten_dict(runs.read_arrays(workdir, named("head")), sep="/"),
        templates=runs.read_arrays(workdir, named("templates")),
        prints=runs.read_arrays(workdir, "prints"),
    )
