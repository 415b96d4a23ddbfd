"""Finds a study, built in or the user's own, and fits it to the data."""

import ast
import dataclasses
import importlib
import pkgutil
import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from ml_collections import ConfigDict

from jaxaudio import experiments
from jaxaudio.data.dataset import Corpus
from jaxaudio.diagnostics import invariance
from jaxaudio.errors import UserError, raise_all
from jaxaudio.run import config, job, recipes
from jaxaudio.storage.studies import FIRST_SEEDS
from jaxaudio.studies.design import Setting, Study

MEASURED = ("arm", "accuracy", "macro_f1", "validation", "train_seconds", "train_clips", "weights")
_LAPTOP = {"num_seeds": 2, "train.epochs": 30}
_LAPTOP_CLIPS = 400
_RACING_SEEDS = 10  # Of the arms that are not dropped.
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
    drops_losers: bool = False

    def narrowed(self, places: Sequence[int], seeds: int) -> "Plan":
        """Returns the plan for only some of its cells, with so many seeds."""
        study = dataclasses.replace(self.study, cells=[self.study.cells[own] for own in places])
        fewer = config.change(self.base.config, {"num_seeds": seeds})
        return dataclasses.replace(
            self, study=study, base=dataclasses.replace(self.base, config=fewer)
        )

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
            "config": config.as_stored(self.base.config),
            "figures": [dataclasses.asdict(figure) for figure in self.study.figures],
        }


def built_in() -> dict[str, str]:
    """Returns each built-in study's name, and the first line of its file."""
    folder = Path(experiments.__file__).parent
    names = [module.name for module in pkgutil.iter_modules([str(folder)])]
    trees = {name: ast.parse((folder / f"{name}.py").read_bytes()) for name in names}
    return {name: str(ast.get_docstring(tree)).splitlines()[0] for name, tree in trees.items()}


def find(name: str) -> Callable[[Setting], Study]:
    """Returns the `get_study` of a built-in study or a `.py` file."""
    if name.endswith(".py"):
        if get_study := recipes.run_file(Path(name)).get("get_study"):
            return get_study
        raise UserError(f"{name} has no function get_study(setting). Add one that returns a Study.")
    if name not in (known := built_in()):
        raise UserError(f"There is no study {name!r}. Use {', '.join(known)} or a .py file.")
    return importlib.import_module(f"{experiments.__name__}.{name}").get_study


def plan(
    study: str | Study | Callable[[Setting], Study],
    corpus: Corpus,
    *,
    size: str,
    recipe: str | ConfigDict,
    overrides: Mapping[str, Any],
    drops_losers: bool = False,
    claims_only: bool = False,
) -> Plan:
    """Raises what would make every cell fail. The user's overrides come before the size's."""
    if size not in ("laptop", "full"):
        raise UserError(f"There is no size {size!r}. Use laptop or full.")
    name, get_study = _named(study)
    laptop = size == "laptop"
    loaded = config.load(recipe)
    defaults = {"data.validation_fraction": loaded.data.validation_fraction or 0.2}
    defaults |= _LAPTOP if laptop else {}
    defaults |= {"num_seeds": _RACING_SEEDS} if drops_losers else {}
    chosen = config.change(loaded, defaults | dict(overrides))
    if drops_losers and chosen.num_seeds <= FIRST_SEEDS:
        raise UserError(
            f"--drop-losers gives every cell {FIRST_SEEDS} seeds first. Raise config.num_seeds."
        )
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
        waves = base.examples.waves[invariance.sample(base)]
        made = get_study(Setting(base.config, not laptop, depth, waves, chosen.data.clip_seconds))
        changed = {key for cell in made.cells for key in cell.changes}
        problems = _problems(made, changed)
    except Exception as error:
        raise UserError(f"{name} failed with {error!r}. get_study must return a Study.") from error
    raise_all([f"{name}: {problem}" for problem in problems])
    if claims_only:
        if not made.claims:
            raise UserError(f"{name} makes no claims. Leave out --claims-only.")
        claimed = [cell for cell in made.cells if cell.arm in made.claimed_arms]
        made = dataclasses.replace(made, cells=claimed)
        notes.append("Only the arms that the study's claims name are shown.")
    notes += [
        f"The study varies config.{key}, so some cells have another value than yours."
        for key in overrides
        if key in changed - {"model.depth"}
    ]
    return Plan(Path(name).stem, size, made, corpus, base, base.notes + notes, drops_losers)


def _named(
    study: str | Study | Callable[[Setting], Study],
) -> tuple[str, Callable[[Setting], Study]]:
    """Returns a study's name and its `get_study`. An object is named by its question or itself."""
    if isinstance(study, str):
        return study, find(study)
    if isinstance(study, Study):
        return "_".join(re.findall(r"\w+", study.question.lower()))[:60] or "study", lambda _: study
    return re.sub(r"\W", "", getattr(study, "__name__", "study")), study


def _problems(study: Study, changed: set[str]) -> list[str]:
    problems = [] if study.cells else ["it has no cells. Add some."]
    problems += [
        f"a cell changes {key}. Set that for all cells." for key in _SHARED if key in changed
    ]
    problems += [
        f"a claim names the arm {arm!r}, which no cell has. Check its spelling."
        for arm in sorted(study.claimed_arms - {cell.arm for cell in study.cells})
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
