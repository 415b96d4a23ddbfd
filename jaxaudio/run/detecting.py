"""From a config and data to a detector's plan, and from that to what a run stores of it."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from flax.traverse_util import flatten_dict
from ml_collections import FrozenConfigDict

from jaxaudio.data import dataset, measuring
from jaxaudio.detection import judging, labelled, matching, survey, training
from jaxaudio.detection.labelled import ANNOTATED, CLIP, Fold, Labelled
from jaxaudio.errors import UserError
from jaxaudio.frontends import ear
from jaxaudio.storage import detectors, files


class Contents(NamedTuple):
    """Tables and files of arrays, by the names that `runs.finish` takes."""

    tables: dict[str, pd.DataFrame]
    arrays: dict[str, dict[str, np.ndarray]]


@dataclasses.dataclass(frozen=True, eq=False)
class Plan:
    """A detector that is ready to train.

    Attributes:
        config: With all that follows the data filled in.
        rule: How the folds were made, in words.
        notes: What the user should know about the unlabelled recordings.
    """

    config: FrozenConfigDict
    labelled: Labelled
    folds: list[Fold]
    rule: str
    survey: survey.Survey
    notes: list[str]

    @property
    def leads(self) -> bool:
        """Whether the user gave any background, and so means to find calls and not to sort them."""
        return bool((self.labelled.stretches.kind != CLIP).any())

    @property
    def about(self) -> dict[str, Any]:
        """What the run's manifest says of it."""
        kinds = self.labelled.stretches.kind
        return {
            "classes": self.labelled.classes,
            "grid": dataclasses.asdict(self.survey.grid),
            "leads": self.leads,
            "split_rule": self.rule,
            "calls": int(self.labelled.calls.index.nunique()),
            "has_marks": bool((kinds == ANNOTATED).any()),
            "notes": self.notes,
        }

    @property
    def others(self) -> list[str]:
        """The digests of what it rests on besides the data."""
        stretches = self.labelled.stretches
        unlabelled = stretches.file_digest[stretches.kind == labelled.UNLABELLED]
        return [files.digest(ear.locate(self.survey.grid.ear)), *sorted(set(unlabelled))]


def plan(
    config: FrozenConfigDict,
    asked: FrozenConfigDict,
    rows: pd.DataFrame,
    background: Sequence[Path],
) -> Plan:
    """Returns the plan for a measured listing whose `group`s must stay whole.

    Args:
        asked: The config as the user gave it, in which a rate that is set was chosen.
    """
    unlabelled, notes = measuring.unlabelled(*background) if background else (None, [])
    if unlabelled is not None and config.data.channel:
        unlabelled = dataset.on_channel(unlabelled, config.data.channel)
    given, folds, rule = labelled.split(labelled.of(rows, unlabelled), config.data.num_folds)
    high_hz, rate = asked.frontend.get("high_hz"), asked.data.sample_rate
    rate = min(round(2 * high_hz), config.data.sample_rate) if high_hz else rate
    low_hz = asked.frontend.get("low_hz") or 0.0
    if low_hz >= (top := (rate or config.data.sample_rate) / 2):
        raise UserError(f"config.frontend.low_hz is {low_hz:g}, not below {top:g} Hz. Lower it.")
    found = survey.survey(given.calls, config.detector.ear, low_hz, rate)
    return Plan(config, given, folds, rule, found, [f"In the background: {note}" for note in notes])


def contents(own: Plan) -> Contents:
    """Trains the detector. One that does not lead is scored with the first seed alone."""
    config, stretches = own.config, own.labelled.stretches
    seeds = range(config.first_seed, config.first_seed + (config.num_seeds if own.leads else 1))
    effort = training.Effort(config.detector.scenes, config.detector.updates)
    trained = training.train(own.labelled, own.folds, own.survey, seeds, effort)
    tables, sounds = judging.judge(
        trained, own.folds, config.data.clip_seconds, config.detector.precision
    )
    partly = np.isin(range(len(own.labelled.classes)), trained.partly)
    tables["thresholds"] = tables["thresholds"].assign(faintest=trained.faintest, partly=partly)
    learned = stretches[stretches.part.isin([part for fold in own.folds for part in fold.train])]
    tables["data"] = learned[["path", "file_digest", "sample_rate", "kind"]].drop_duplicates()
    arrays = {"head": flatten_dict(trained.detector.params, sep="/"), "errors": sounds}
    arrays["templates"] = matching.as_arrays(trained.detector.templates)
    return Contents(
        {"results": tables.pop("results")}
        | {detectors.named(name): own for name, own in tables.items()},
        {detectors.named(name): own for name, own in arrays.items()},
    )
