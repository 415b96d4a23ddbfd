"""A table under review. The server only passes the page's requests to this."""

import contextlib
import functools
import hashlib
import os
import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import filelock
import pandas as pd

from jaxaudio.data import paths
from jaxaudio.errors import UserError
from jaxaudio.review import clips, judgements, queues
from jaxaudio.review.catalogue import Catalogue
from jaxaudio.review.clips import Span
from jaxaudio.review.judgements import ANSWERS, Judgement
from jaxaudio.review.stack import Stack
from jaxaudio.storage import cache, detections
from jaxaudio.survey import sites, table
from jaxaudio.survey.ledger import MEASURE, Ledger, Verdict
from jaxaudio.survey.recordings import Recordings

_LONGEST_LABEL = 200


class Conflict(UserError):
    """A verdict was changed elsewhere, since the page last saw it."""


class _Step(NamedTuple):
    """The rows that were judged at once, and the verdicts of all that changed with them."""

    asked: list[int]
    before: dict[int, Verdict | None]
    after: dict[int, Verdict]


class Desk:
    """Any thread may call it."""

    def __init__(
        self,
        found: table.Table,
        recordings: Recordings,
        layout: sites.Layout,
        examples: Mapping[str, Span],
    ) -> None:
        self.name, self.rows, self.ledger = (
            found.source.resolve().name,
            found.rows,
            Ledger(found, recordings),
        )
        self._catalogue, self._examples = Catalogue(found, recordings, layout), examples
        self._guard, self._learning = threading.RLock(), threading.Lock()
        self._steps: list[_Step] = []
        self._learners: dict[str, Any] = {}
        self._stack = functools.cache(self._new_stack)

    @classmethod
    def of(cls, source: Path, folders: Sequence[Path] = ()) -> "Desk":
        found = table.read(source)
        return cls(found, Recordings(found, detections.beside(source), folders), sites.Layout(), {})

    def about(self) -> dict[str, Any]:
        counts, made = self.rows.label.value_counts(), self._catalogue.about
        with self._verdicts() as said:
            known = {*counts.index, *made.get("classes", []), *said.truth, *self._examples}
        return {
            "name": self.name,
            "file": paths.printable(self.ledger.path),
            "classes": [{"label": name, "rows": int(n)} for name, n in counts.items() if n],
            "labels": sorted(known - {*ANSWERS}),
            "notes": self._catalogue.notes + self.ledger.notes,
            "queue": queues.BEST if made.get("search") else MEASURE,
        }

    def upcoming(self, label: str, queue: str, count: int, least: float = 0.0) -> dict[str, Any]:
        """Returns a queue's next rows, and how many it passed over since their audio is gone."""
        queues.check(queue)
        items: list[dict[str, Any]] = []
        missing = 0
        with self._verdicts() as said:
            for row in self._stack(label).waiting(queue, said, least):
                if len(items) == count:
                    break
                if self._catalogue.has_audio(row):
                    items.append(self._item(row))
                else:
                    missing += 1
        return {"items": items, "missing": missing}

    def items(self, rows: Iterable[int]) -> dict[str, Any]:
        with self._verdicts():
            return {"items": [*map(self._item, rows)]}

    def clip(self, row: int) -> dict[str, Any]:
        with self._guard:
            span, stack = self._catalogue.span(row), self._stack(self._catalogue.row(row).label)
        made = clips.clip(span, stack.usual)
        time = self._catalogue.clock(row, made["bounds"][0], made.pop("began"))
        return made | {"time": time}

    def example(self, label: str) -> dict[str, Any] | None:
        """Returns a clip that stands for a class, and what kind of example it is."""
        with self._verdicts() as said:
            stack = self._stack(label)
            rows = (own for own in stack.example(said) if self._catalogue.has_audio(own[0]))
            row, is_confirmed = next(rows, (None, False))
        if label in self._examples:
            return clips.clip(self._examples[label], stack.usual) | {"began": None, "kind": "given"}
        if row is None:
            return None
        return self.clip(row) | {"kind": "confirmed" if is_confirmed else "unchecked"}

    def measured(self, label: str, wanted: float) -> dict[str, Any]:
        with self._verdicts() as said:
            stack = self._stack(label)
        return stack.measured(said, wanted)

    def judge(self, said: Sequence[Judgement], queue: str, least: float = 0.0) -> dict[str, Any]:
        """Puts verdicts on the disk. Returns their rows as they now are, and a `step` to undo."""
        queues.check(queue)
        with self._changing():
            changes = {}
            for own in said:
                own, now = (
                    own._replace(truth=self._label(own.truth)),
                    self.ledger.verdicts.get(own.row),
                )
                _check_unchanged(now, own.was, own.truth)
                changes[own.row] = judgements.cells(
                    self._catalogue, own, now.queue if now else queue
                )
            asked = [*changes]
            if drawn := [row for row in asked if changes[row]["queue"] == MEASURE]:
                changes = self._joining_the_sample(drawn, least) | changes
            before = {row: self.ledger.verdicts.get(row) for row in changes}
            self.ledger.write(changes)
            after = {row: self.ledger.verdicts[row] for row in changes}
            self._steps.append(_Step(asked, before, after))
            return {"step": len(self._steps) - 1, "items": [*map(self._item, asked)]}

    def undo(self, step: int) -> dict[str, Any]:
        with self._changing():
            if step not in range(len(self._steps)):
                raise UserError("There is nothing to undo.")
            asked, before, after = self._steps[step]
            for row, own in after.items():
                _check_unchanged(self.ledger.verdicts.get(row), own.truth)
            self.ledger.write({row: own and own.cells for row, own in before.items()})
            return {"items": [*map(self._item, asked)]}

    def refit(self, label: str) -> dict[str, Any]:
        """Learns from a class's verdicts, and reorders the best of its rows that have none."""
        from jaxaudio.review import learner  # The page opens without waiting for JAX.

        with self._verdicts() as said:
            stack = self._stack(label)
        with self._learning:  # Verdicts go on meanwhile.
            if label not in self._learners:
                self._learners[label] = learner.Learner(self._catalogue, stack)
            learned, judged = self._learners[label].fit(said)
        with self._guard:
            stack.learn(learned)
        return {"verdicts": judged, "reordered": len(learned) - judged}

    @contextlib.contextmanager
    def _verdicts(self) -> Iterator[pd.DataFrame]:
        with self._guard:
            self.ledger.refresh()
            yield self.ledger.as_table()

    @contextlib.contextmanager
    def _changing(self) -> Iterator[None]:
        """Holds the verdicts against other threads, and against another server of this table."""
        name = hashlib.sha256(os.fsencode(os.path.realpath(self.ledger.path))).hexdigest()[:32]
        with self._guard, filelock.FileLock(cache.folder("locks") / name):
            self.ledger.refresh()
            yield

    def _joining_the_sample(self, judged: list[int], least: float) -> dict[int, dict[str, str]]:
        """Returns new cells for the rows that other queues showed first."""
        others = {row: own for row, own in self.ledger.verdicts.items() if own.queue != MEASURE}
        stack, joining = self._stack(self._catalogue.row(judged[0]).label), {}
        for row in stack.passed(judged, [*others], least) if others else []:
            if others[row].cells:
                joining[row] = {**others[row].cells, "queue": MEASURE}
            elif self._catalogue.has_audio(row):  # Its verdict was typed into the table.
                typed = Judgement(row, others[row].truth)
                joining[row] = judgements.cells(self._catalogue, typed, MEASURE)
        return joining

    def _new_stack(self, label: str) -> Stack:
        rows = self.rows[self.rows.label == label]
        if rows.empty:
            raise UserError(f"The table has no detections of {label!r}.")
        return Stack(rows, self._catalogue.placed.path, self._catalogue.days)

    def _item(self, row: int) -> dict[str, Any]:
        verdict = self.ledger.verdicts.get(row)
        truth, bounds = (
            (verdict.truth, judgements.bounds(verdict.cells)) if verdict else (None, None)
        )
        return self._catalogue.describe(row) | {"truth": truth, "bounds": bounds}

    def _label(self, text: str) -> str:
        label = self.ledger.meant(text)
        is_several = "," in label and label not in self.about()["labels"]
        if is_several or not 0 < len(label) <= _LONGEST_LABEL:
            raise UserError(f"Give one label, without a comma, of up to {_LONGEST_LABEL} letters.")
        return label


def _check_unchanged(now: Verdict | None, *expected: str | None) -> None:
    if now and now.truth not in expected:
        said = ANSWERS.get(now.truth, now.truth)
        raise Conflict(f"Another tab or program has since said “{said}”. Nothing was changed.")
