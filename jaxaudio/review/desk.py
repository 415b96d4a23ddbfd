"""A table under review. The server only passes the page's requests to this."""

import contextlib
import datetime
import functools
import hashlib
import itertools
import math
import os
import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import filelock
import numpy as np
import pandas as pd

from jaxaudio.data import audio, channels, labels, paths, verdicts
from jaxaudio.data.labels import BACKGROUND, UNSURE
from jaxaudio.errors import UserError
from jaxaudio.review import clips, queues
from jaxaudio.review.clips import Span
from jaxaudio.review.stack import Stack
from jaxaudio.storage import cache, detections, files
from jaxaudio.survey import sites, table
from jaxaudio.survey.ledger import MEASURE, Ledger, Verdict
from jaxaudio.survey.recordings import Recordings

MOST_REFITTED = 1500  # Of the rows without a verdict, and of those with one.
_LEAST_OF_EACH = 2  # Right and wrong verdicts, for a refit.
_LONGEST_LABEL = 200
_BOUNDS = ("start_s", "end_s", "low_hz", "high_hz")
_ANSWERS = {BACKGROUND: "no", UNSURE: "unsure"}


class Conflict(UserError):
    """A verdict was changed elsewhere, since the page last saw it."""


class Judgement(NamedTuple):
    """What a reviewer says that a row is, and what they saw it as before, if anything.

    Attributes:
        bounds: Its corrected start, end, and the two ends of its band, which may be None.
    """

    row: int
    truth: str
    was: str | None = None
    bounds: Sequence[float | None] | None = None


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
        if found.rows.empty:
            raise UserError(
                f"{found.source} has no detections. Try a lower --threshold in predict."
            )
        self.name, self.rows = found.source.resolve().name, found.rows
        self._recordings, self._layout, self._examples = recordings, layout, examples
        self.ledger = Ledger(found, self._recordings)
        record = self._recordings.record
        self._about = record.about if record else {}
        self._guard, self._learning = threading.RLock(), threading.Lock()
        self._steps: list[_Step] = []
        self._learners: dict[str, Any] = {}
        self._stack = functools.cache(self._new_stack)
        self._placed, notes = sites.place(self._recordings.facts, layout)
        self._notes = notes + self.ledger.notes
        if not any(map(self._recordings.file, self.rows.recording.unique().tolist())):
            raise UserError(
                f"None of the recordings in {found.source} was found, such as "
                f"{self._placed.path.iloc[0]}. Give --audio and their folder."
            )

    @classmethod
    def of(cls, source: Path, folders: Sequence[Path] = ()) -> "Desk":
        found = table.read(source)
        return cls(found, Recordings(found, detections.beside(source), folders), sites.Layout(), {})

    def about(self) -> dict[str, Any]:
        counts = self.rows.label.value_counts()
        with self._verdicts() as said:
            known = {*counts.index, *self._about.get("classes", []), *said.truth, *self._examples}
        return {
            "name": self.name,
            "file": paths.printable(self.ledger.path),
            "classes": [
                {"label": name, "rows": int(rows)} for name, rows in counts.items() if rows
            ],
            "labels": sorted(known - {*_ANSWERS}),
            "notes": self._notes,
            "queue": queues.BEST if self._about.get("search") else MEASURE,
        }

    def upcoming(self, label: str, queue: str, count: int, least: float = 0.0) -> dict[str, Any]:
        """Returns a queue's next rows, and how many it passed over since their audio is gone."""
        _check_queue(queue)
        found: list[int] = []
        missing = 0
        with self._verdicts() as said:
            recording_of = self.rows.recording.to_numpy()
            for row in self._stack(label).waiting(queue, said, least):
                if len(found) == count:
                    break
                if self._recordings.file(int(recording_of[row])):
                    found.append(row)
                else:
                    missing += 1
            return {"items": [*map(self._item, found)], "missing": missing}

    def clip(self, row: int) -> dict[str, Any]:
        with self._guard:
            span, own = self._span(row), self.rows.loc[row]
            usual = self._stack(own.label).usual
        made = clips.clip(span, usual)
        place, began = self._placed.loc[own.recording], made.pop("began")
        zone = began and began.tzinfo
        if pd.notna(place.time):
            began, zone = place.time, place.zone
        time = began and began + datetime.timedelta(seconds=made["bounds"][0])
        clock = time and f"{time:%Y-%m-%d %H:%M:%S} {zone if pd.notna(zone) else ''}".strip()
        return made | {"time": clock}

    def example(self, label: str) -> dict[str, Any] | None:
        """Returns a clip that stands for a class, and what kind of example it is."""
        with self._verdicts() as said:
            stack = self._stack(label)
            rows = (own for own in stack.example(said) if self._has_audio(own[0]))
            row, is_confirmed = next(rows, (None, False))
        if label in self._examples:
            given = clips.clip(self._examples[label], stack.usual)
            return given | {"began": None, "kind": "given"}
        if row is None:
            return None
        return self.clip(row) | {"kind": "confirmed" if is_confirmed else "unchecked", "row": row}

    def measured(self, label: str, wanted: float) -> dict[str, Any]:
        with self._verdicts() as said:
            stack = self._stack(label)
        return stack.measured(said, wanted)

    def judge(
        self, judgements: Sequence[Judgement], queue: str, least: float = 0.0
    ) -> dict[str, Any]:
        """Puts verdicts on the disk. Returns their rows as they now are, and a `step` to undo."""
        _check_queue(queue)
        with self._changing():
            changes = {}
            for own in judgements:
                truth, now = self._spelled(own.truth), self.ledger.verdicts.get(own.row)
                if now and now.truth not in (own.was, truth):
                    raise _conflict(now.truth)
                changes[own.row] = self._cells(own._replace(truth=truth), queue)
            asked = [*changes]
            drawn = [row for row in asked if changes[row]["queue"] == MEASURE]
            changes = (self._joining_the_sample(drawn, least) if drawn else {}) | changes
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
            for row in after:
                if (now := self.ledger.verdicts.get(row)) and now.truth != after[row].truth:
                    raise _conflict(now.truth)
            self.ledger.write({row: own and own.cells for row, own in before.items()})
            return {"items": [*map(self._item, asked)]}

    def items(self, rows: Iterable[int]) -> dict[str, Any]:
        with self._verdicts():
            return {"items": [self._item(self._checked(row)) for row in rows]}

    def refit(self, label: str) -> dict[str, Any]:
        """Learns from a class's verdicts, and reorders the best of its rows that have none."""
        from jaxaudio.review import learner  # The page opens without waiting for JAX.

        with self._verdicts() as said:
            stack, decided = self._stack(label), said[said.truth != UNSURE]
            is_own = decided.index.isin(stack.rows.index) | (decided.truth == label)
            truths = decided.truth[is_own].tail(MOST_REFITTED) == label
            waiting = stack.rows.score.drop(said.index, errors="ignore")
            best = waiting.sort_values(ascending=False).index.tolist()
            rows = [*filter(self._has_audio, truths.index.tolist())]
            _check_enough(truths[rows])
            rows += itertools.islice(filter(self._has_audio, best), MOST_REFITTED)
            spans = {row: self._span(row) for row in rows}
        with self._learning:
            if label not in self._learners:
                self._learners[label] = learner.Learner(spans[rows[0]], stack.usual)
            ear = self._learners[label]
            ear.hear(spans)
            rows = [row for row in rows if row in ear.heard]
            truths = truths[truths.index.intersection(rows, sort=False)]
            _check_enough(truths)
            features = np.stack([ear.heard[row] for row in rows])
        # A row that was relabelled as this class has another class's score.
        scores = stack.rows.score.reindex(rows).fillna(stack.rows.score.median()).to_numpy()
        chances = learner.chances(features, scores, truths.to_numpy())
        with self._guard:
            stack.learn(pd.Series(chances, rows))
        return {"verdicts": len(truths), "reordered": len(rows) - len(truths)}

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
        stack = self._stack(self.rows.label.iat[judged[0]])
        return {
            row: {**(others[row].cells or self._cells(Judgement(row, others[row].truth), MEASURE))}
            | {"queue": MEASURE}
            for row in (stack.passed(judged, [*others], least) if others else [])
            if self._has_audio(row)
        }

    def _new_stack(self, label: str) -> Stack:
        rows = self.rows[self.rows.label == label]
        if rows.empty:
            raise UserError(f"The table has no detections of {label!r}.")
        return Stack(rows, self._placed.path, self._days)

    def _days(self, rows: pd.DataFrame) -> np.ndarray:
        """Numbers each site's days in order. A recording with no time is a day of its own."""
        times = self._placed.time.to_numpy()[rows.recording] + pd.to_timedelta(rows.start_s, "s")
        keys = {
            "site": pd.factorize(self._placed.site, sort=True)[0][rows.recording],
            "date": self._layout.dates(times),
            "recording": rows.recording.where(times.isna(), -1),
        }
        return pd.DataFrame(keys).groupby([*keys], dropna=False).ngroup().to_numpy()

    def _checked(self, row: int) -> int:
        if row not in self.rows.index:
            raise UserError(f"The table has no row {row}. Load the page again.")
        return row

    def _has_audio(self, row: int) -> bool:
        return bool(self._recordings.file(int(self.rows.recording.iat[row])))

    def _span(self, row: int) -> Span:
        own = self.rows.loc[self._checked(row)]
        if not (file := self._recordings.file(int(own.recording))):
            raise UserError(f"{self._placed.path[own.recording]} was not found. Give --audio.")
        bounds = {name: float(own[name]) for name in _BOUNDS}
        channel = self._about.get("channel") or channels.AUTOMATIC
        as_played = bool(self._recordings.named.as_played[own.recording])
        return Span(file, **bounds, channel=channel, as_played=as_played)

    def _item(self, row: int) -> dict[str, Any]:
        own, verdict = self.rows.loc[row], self.ledger.verdicts.get(row)
        place, cells = self._placed.loc[own.recording], verdict.cells if verdict else {}
        said = [cells.get(name, "").replace(",", ".") for name in _BOUNDS]
        bounds = pd.to_numeric(pd.Series(said), "coerce")
        return {
            "row": row,
            "label": own.label,
            "score": float(own.score),
            "path": place.path,
            "site": place.site if pd.notna(place.site) else None,
            "truth": verdict and verdict.truth,
            "bounds": [None if pd.isna(x) else float(x) for x in bounds] if said[0] else None,
        }

    def _spelled(self, text: str) -> str:
        truth = self.ledger.meant(text)
        if not 0 < len(truth) <= _LONGEST_LABEL or (
            "," in truth and truth not in self.about()["labels"]
        ):
            raise UserError(f"Give one label, without a comma, of up to {_LONGEST_LABEL} letters.")
        return truth

    def _cells(self, own: Judgement, queue: str) -> dict[str, str]:
        """Returns a verdict's row. Its times, which `train` reads, are the corrected ones."""
        span, row = self._span(own.row), self.rows.loc[own.row]
        with audio.naming(span.file), audio.bytes_of(span.file) as stream:
            checksum = files.glance(stream)
        if span.as_played:
            with contextlib.suppress(UserError), audio.opened(span.file) as sound:
                span = span.in_life(sound.recorder.expansion)
        bounds = [math.nan if x is None else float(x) for x in own.bounds or span.bounds]
        if len(bounds) != 4 or not 0 <= bounds[0] <= bounds[1] < math.inf or bounds[2] > bounds[3]:
            raise UserError("Those bounds are not in order. Drag them again.")
        label, answer = row.label, "yes" if own.truth == row.label else _ANSWERS.get(own.truth)
        if not answer and verdicts.is_an_answer(own.truth):
            label, answer = own.truth, "yes"
        before = self.ledger.verdicts.get(own.row)
        return {
            "path": self._placed.path[row.recording],
            "start_s": f"{bounds[0]:.7f}",
            "end_s": f"{bounds[1]:.7f}",
            "label": label,
            "score": f"{row.score:.7f}",
            "verdict": answer or own.truth,
            "low_hz": "" if math.isnan(bounds[2]) else f"{bounds[2]:.0f}",
            "high_hz": "" if math.isnan(bounds[3]) else f"{bounds[3]:.0f}",
            "queue": before.queue if before else queue,
            "found_label": row.label,
            "found_start_s": f"{row.start_s:.7f}",
            "found_end_s": f"{row.end_s:.7f}",
            "location": paths.printable(span.file),
            "checksum": checksum,
        }


def _check_queue(queue: str) -> None:
    if queue not in queues.NAMES:
        raise UserError(f"There is no queue {queue!r}. Use {', '.join(queues.NAMES)}.")


def _check_enough(truths: pd.Series) -> None:
    if min(truths.sum(), (~truths).sum()) < _LEAST_OF_EACH:
        raise UserError(
            f"To learn, it needs {_LEAST_OF_EACH} confirmed and {_LEAST_OF_EACH} rejected "
            f"detections. It has {truths.sum()} and {(~truths).sum()}."
        )


def _conflict(truth: str) -> Conflict:
    said = _ANSWERS.get(truth, labels.spelled(truth))
    return Conflict(f"Another tab or program has since said “{said}”. Nothing was changed.")
