"""Finds a study, built in or the user's own, and fits it to the data."""

import ast
import dataclasses
import importlib
import pkgutil
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from jaxaudio import config, experiments
from jaxaudio.analysis import invariance
from jaxaudio.data.dataset import Corpus
from jaxaudio.errors import UserError, raise_all
from jaxaudio.studies.design import Setting, Study
from jaxaudio.train import job

MEASURED = ("arm", "accuracy", "macro_f1", "validation", "train_seconds", "train_clips", "weights")
_LAPTOP = {"num_seeds": 2, "train.epochs": 30}
_LAPTOP_CLIPS = 400
# Cells that differed in these would not be tested, or chosen among, on the same clips and seeds.
_SHARED = (
    "num_seeds",
    "first_seed",
    "data.num_folds",
    "data.validation_fraction",
    "data.hop_seconds",
    "data.channel",
)


@dataclasses.dataclass(frozen=True)
class Plan:
    """A study on some data. `base` is the job that its cells are changes to."""

    name: str
    size: str
    study: Study
    corpus: Corpus
    base: job.Job
    notes: list[str]

    def about(self) -> dict[str, Any]:
        """Returns what the study's file says of it, besides its tables."""
        return {
            "name": self.name,
            "question": self.study.question,
            "size": self.size,
            "data": self.base.name,
            "clips": len(self.base.clips),
            "classes": self.base.classes,
            "groups": int(self.base.clips.group.nunique()),
            "split_rule": self.base.rule,
            "notes": self.notes,
            "config": self.base.config.to_dict(),
            "figures": [dataclasses.asdict(figure) for figure in self.study.figures],
        }


def built_in() -> dict[str, str]:
    """Each built-in study's name, and the first line of its file."""
    folder = Path(experiments.__file__).parent
    names = [module.name for module in pkgutil.iter_modules([str(folder)])]
    trees = {name: ast.parse((folder / f"{name}.py").read_bytes()) for name in names}
    return {name: str(ast.get_docstring(tree)).splitlines()[0] for name, tree in trees.items()}


def find(name: str) -> Callable[[Setting], Study]:
    """The `get_study` of a built-in study or a `.py` file."""
    if name.endswith(".py"):
        if get_study := config.run_file(Path(name)).get("get_study"):
            return get_study
        raise UserError(f"{name} has no function get_study(setting). Add one that returns a Study.")
    if name not in (known := built_in()):
        raise UserError(f"There is no study {name!r}. Use {', '.join(known)} or a .py file.")
    return importlib.import_module(f"{experiments.__name__}.{name}").get_study


def plan(
    name: str, corpus: Corpus, *, size: str, recipe: str, overrides: Mapping[str, Any]
) -> Plan:
    """Raises what would make every cell fail. The user's overrides come before the size's."""
    get_study, laptop = find(name), size == "laptop"
    loaded = config.load(recipe)
    defaults = {"data.validation_fraction": loaded.data.validation_fraction or 0.2}
    chosen = config.change(loaded, defaults | (_LAPTOP if laptop else {}) | dict(overrides))
    base, notes = job.prepare(chosen, corpus), []
    if not all(len(fold.validation) for fold in base.folds):
        raise UserError("A study needs validation clips. Raise config.data.validation_fraction.")
    most = max(len(fold.train) for fold in base.folds)
    if laptop and most > _LAPTOP_CLIPS and "data.train_fraction" not in overrides:
        fraction = chosen.data.train_fraction * _LAPTOP_CLIPS / most
        base = job.prepare(config.change(chosen, {"data.train_fraction": fraction}), corpus)
        notes.append(
            f"The laptop size trains on about {_LAPTOP_CLIPS} of a fold's {most} training clips. "
            "For all, add --config.data.train_fraction=1."
        )

    depth = chosen.model.get("depth") if "model.depth" in overrides else None
    try:
        study = get_study(
            Setting(base.config, not laptop, depth, base.waves[invariance.sample(base)])
        )
        changed = {key for cell in study.cells for key in cell.changes}
        problems = _problems(study, changed)
    except Exception as error:
        raise UserError(f"{name} failed with {error!r}. get_study must return a Study.") from error
    raise_all([f"{name}: {problem}" for problem in problems])
    notes += [
        f"The study varies config.{key}, so some cells have another value than yours."
        for key in overrides
        if key in changed - {"model.depth"}
    ]
    return Plan(Path(name).stem, size, study, corpus, base, base.notes + notes)


def _problems(study: Study, changed: set[str]) -> list[str]:
    problems = [] if study.cells else ["it has no cells. Add some."]
    problems += [
        f"a cell changes {key}. Set that for all cells." for key in _SHARED if key in changed
    ]
    columns = [*MEASURED, *sorted(changed | {tag for cell in study.cells for tag in cell.tags})]
    for figure in study.figures:
        if figure.kind not in ("lines", "scatter", "boxes"):
            problems.append(f"there is no {figure.kind!r} figure. Use lines, scatter or boxes.")
        problems += [
            f"a figure names the column {column!r}. Use one of: {', '.join(columns)}."
            for column in (figure.x, figure.y, figure.by)
            if column not in columns
        ]
    return problems
