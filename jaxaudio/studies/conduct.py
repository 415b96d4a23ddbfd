"""Takes a planned study to its end: its cells, its tables, and its winner as a config file."""

import contextlib
import json
import pprint
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from ml_collections import FrozenConfigDict

from jaxaudio.run import config, hyperparameters
from jaxaudio.storage import files, studies
from jaxaudio.studies import cells, findings, race
from jaxaudio.studies.catalogue import Plan

Ahead = Callable[[Sequence[int], int], Mapping[int, str]]
_MOST_TOGETHER = 32  # Each cell of a group holds its clips' table and a few files open.
_WINNER = '''"""The config that did best on a study's validation clips.

The study writes this file again each time that it ends, so copy it before you change it.
"""

from ml_collections import ConfigDict

VALUES = {values}


def get_config():
    return ConfigDict(VALUES)
'''


def claim(plan: Plan, workdir: Path) -> contextlib.AbstractContextManager[None]:
    return studies.claim(workdir, plan.corpus.fingerprint, plan.about(), config.completed)


def run(
    plan: Plan, workdir: Path, say: Callable[[str], object], ahead: Ahead | None = None
) -> list[cells.Trained | str]:
    """Trains or reads all cells, stores the findings, and returns each cell's outcome.

    Args:
        ahead: Trains the cells at some places with so many seeds, on a cluster. It returns why any
            failed, by their order among those.
    """

    def train(places: Sequence[int], seeds: int) -> dict[int, cells.Trained | str]:
        lost = ahead(places, seeds) if ahead else {}
        outcomes = _train(plan.narrowed(places, seeds), workdir, lost, say)
        return dict(zip(places, outcomes, strict=True))

    every, seeds, about = plan.study.cells, plan.base.config.num_seeds, plan.about()
    outcomes = train(range(len(every)), studies.FIRST_SEEDS if plan.drops_losers else seeds)
    if plan.drops_losers:
        kept = race.finalists(plan.study, outcomes)
        trained = {every[n].arm for n, own in outcomes.items() if isinstance(own, cells.Trained)}
        about["dropped"] = sorted(trained - {every[place].arm for place in kept})
        say(f"{len(kept)} of the {len(every)} cells go on to {seeds} seeds.")
        outcomes |= train(kept, seeds)
    in_order = [*outcomes.values()]
    tables = findings.tables(plan.study, in_order, seeds if plan.drops_losers else None)
    studies.finish(workdir, about, tables)
    if (best := findings.winner(in_order)) and best.config:
        files.write(studies.winner_file(workdir, plan.name), _as_source(best.config).encode())
    return in_order


def on_all_clips(best: FrozenConfigDict) -> FrozenConfigDict:
    """Returns a cell's config without the study's thinning of the training clips."""
    return config.change(best, {"data.train_fraction": 1.0, "data.clips_per_class": None})


def _train(
    plan: Plan, workdir: Path, lost: Mapping[int, str], say: Callable[[str], object]
) -> list[cells.Trained | str]:
    every = plan.study.cells
    outcomes: dict[int, cells.Trained | str] = {}
    for group in _groups(plan):
        for place in group:
            name = f"{every[place].arm}: {cells.describe(every[place])}"
            say(f"Cell {place + 1} of {len(every)}. {name}")
        left = [place for place in group if place not in lost]
        found = cells.attempt(plan, [every[place] for place in left], workdir)
        outcomes |= dict(zip(left, found, strict=True))
        for place in group:
            if isinstance(outcome := outcomes.setdefault(place, lost.get(place, "")), str):
                say(f"Cell {place + 1} failed, and is left out: {outcome}")
    return [outcomes[place] for place in range(len(every))]


def _groups(plan: Plan) -> list[list[int]]:
    """Returns the cells' places, with those that differ only in hyperparameters together."""
    alike: dict[str | int, list[int]] = {}
    for place, cell in enumerate(plan.study.cells):
        key: str | int = place
        with contextlib.suppress(Exception):  # It stays alone, to fail when it is tried.
            changed = config.change(plan.base.config, cell.changes)
            key = json.dumps(hyperparameters.without(changed), sort_keys=True)
        alike.setdefault(key, []).append(place)
    return [
        places[first : first + _MOST_TOGETHER]
        for places in alike.values()
        for first in range(0, len(places), _MOST_TOGETHER)
    ]


def _as_source(best: FrozenConfigDict) -> str:
    values = config.as_stored(on_all_clips(best))
    return _WINNER.format(values=pprint.pformat(values, width=90, sort_dicts=False))
