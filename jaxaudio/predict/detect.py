"""From a recording's window scores to rows: each window's best label, detections, or events."""

import dataclasses
import functools
from collections.abc import Iterable, Iterator
from typing import Any, Literal

import numpy as np
from jaxtyping import Float

from jaxaudio.data import audio
from jaxaudio.data.wav import Samples
from jaxaudio.errors import UserError
from jaxaudio.predict import finding, stream
from jaxaudio.predict.stream import Block
from jaxaudio.run.decisions import Decision
from jaxaudio.run.finder import Finder
from jaxaudio.run.listener import Listener, Waves
from jaxaudio.run.model import Model
from jaxaudio.storage.detections import ROW


@dataclasses.dataclass(frozen=True)
class Options:
    """How to make rows.

    Attributes:
        rows: One for each window with its best label; for each window and class that reaches its
            threshold; or for each run of those.
        hop_s: By default as in training, or else one window.
        threshold: For all classes, in place of their own.
        gap_s: Events of one class that are no further apart become one.
        precision: That a detector's thresholds should have, in place of the best F1.
        channel: The only one to listen to, from 1. By default as in training.
    """

    rows: Literal["windows", "detections", "events"] = "windows"
    hop_s: float | None = None
    threshold: float | None = None
    gap_s: float = 0.0
    channel: int | None = None
    precision: float | None = None

    def __post_init__(self) -> None:
        if self.rows not in ("windows", "detections", "events"):
            raise UserError(f"rows is {self.rows!r}. Use windows, detections or events.")
        for flag, value, low, high in [
            ("hop", self.hop_s, 1e-4, 86_400),
            ("threshold", self.threshold, 0, 1),
            ("precision", self.precision, 0.01, 0.999),
            ("gap", self.gap_s, 0, 86_400),
        ]:
            if value is not None and not low <= value <= high:
                raise UserError(f"--{flag} is {value}. Set it between {low} and {high}.")
        if self.threshold is not None and self.precision is not None:
            raise UserError("--threshold and --precision each set the thresholds. Give only one.")

    def decision(self, model: Model) -> Decision:
        return model.decision_at(self.threshold, self.precision)

    def hop(self, model: Listener) -> float:
        return self.hop_s or model.config.data.hop_seconds or model.config.data.clip_seconds


def rows(
    model: Model, sound: audio.Sound, options: Options, parts: Iterable[Samples] | None = None
) -> Iterator[np.ndarray]:
    """Yields arrays of rows in the order of time. `parts` may stand in for the sound's blocks."""
    rate, decision, channel = (
        sound.sample_rate,
        options.decision(model),
        model.channel(options.channel),
    )
    if isinstance(model, Finder):
        found = model.events(sound, parts or sound.blocks(), channel)
        return of_events(model, found, rate, sound.decoder.frames, options, decision)
    finder = getattr(model, "finder", None)
    hear = functools.partial(chances_alone, model) if finder else model.logits
    hop_s, cuts = options.hop(model), decision.thresholds
    blocks = stream.apply(
        model, hear, parts or sound.blocks(), sample_rate=rate, hop_s=hop_s, channel=channel
    )
    blocks = blocks if finder else chances(blocks, decision, hop_s)
    if options.rows != "events":
        return _of_windows(blocks, options, decision)
    window, hop = model.config.data.clip_seconds * rate, options.hop(model) * rate
    joined = events(
        (detections(middles(block, hop, sound.decoder.frames), cuts) for block in blocks),
        gap=options.gap_s * rate + max(hop - window, 0) + 2,  # Two samples for rounding.
    )
    # A sound is in several overlapping windows, so one that is in far fewer is a flicker.
    kept = np.concatenate([*joined])
    kept = kept[kept["stop"] - kept["start"] >= min(window / 3, sound.decoder.frames)]
    return iter([np.sort(kept, order=["start", "label"])])


def chances_alone(model: Model, waves: Waves) -> Float[np.ndarray, "windows classes"]:
    """Returns a classifier's chances with no smoothing, and low where its detector hears none."""
    own = model.decision.task.chances(model.logits(waves))
    finder = getattr(model, "finder", None)
    return own * heard_share(finder.scores(waves), finder.faintest) if finder else own


def heard_share(scores: Any, faintest: Float[np.ndarray, " classes"]) -> Any:
    """Returns 1 if any of a detector's scores is loud enough, and else less than a half."""
    is_heard = (scores >= faintest).any(axis=-1, keepdims=True)
    return is_heard + ~is_heard * scores.max(axis=-1, keepdims=True) / 2


def of_events(
    model: Finder, found: np.ndarray, rate: int, frames: int, options: Options, decision: Decision
) -> Iterator[np.ndarray]:
    """Yields the rows that a detector's events in a recording come to."""
    if options.rows == "events":
        return iter([finding.listed(found, decision.thresholds, float(options.gap_s * rate))])
    hop = max(options.hop(model) * rate, 1.0)
    blocks = finding.windows(found, len(model.classes), frames, model.length(rate), hop)
    return _of_windows(blocks, options, decision)


def _of_windows(
    blocks: Iterable[Block], options: Options, decision: Decision
) -> Iterator[np.ndarray]:
    if options.rows == "windows":
        return (best_and_rest(block, decision) for block in blocks)
    return (detections(block, decision.thresholds) for block in blocks)


def chances(blocks: Iterable[Block], decision: Decision, hop_s: float) -> Iterator[Block]:
    """Turns logits into chances. A window is held back until all that smooth it have come."""
    reach = decision.span(hop_s) // 2

    def part(block: Block, first: int, end: int) -> Block:
        smoothed = decision.task.chances(decision.smoothed(block.values, hop_s))
        return Block(block.starts[first:end], block.stops[first:end], smoothed[first:end])

    held, given = None, 0  # The first so many that are held are there only as neighbours.
    for block in blocks:
        held = Block(*map(np.concatenate, zip(held, block, strict=True))) if held else block
        if (ready := len(held.starts) - reach) > given:
            yield part(held, given, ready)
            spent = max(ready - reach, 0)
            held, given = Block(*(column[spent:] for column in held)), ready - spent
    if held and len(held.starts) > given:
        yield part(held, given, len(held.starts))


def best_and_rest(block: Block, decision: Decision) -> np.ndarray:
    """Returns each window's best row, and then its other detections, which are not `listed`."""
    first = _rows(block.starts, block.stops, *decision.best(block.values))
    rest = detections(block, decision.thresholds)
    rest["listed"] = False
    own_best = first["label"][np.searchsorted(block.starts, rest["start"])]
    return np.concatenate([first, rest[rest["label"] != own_best]])


def detections(block: Block, cuts: np.ndarray) -> np.ndarray:
    window, label = np.nonzero(block.values >= cuts)
    return _rows(block.starts[window], block.stops[window], label, block.values[window, label])


def middles(block: Block, hop: float, frames: int) -> Block:
    """Narrows each window to the hop at its middle. The outer two keep the recording's ends."""
    margins = np.maximum(block.stops - block.starts - hop, 0).astype(np.int64) // 2
    return block._replace(
        starts=block.starts + margins * (block.starts > 0),
        stops=block.stops - margins * (block.stops < frames),
    )


def events(parts: Iterable[np.ndarray], *, gap: float) -> Iterator[np.ndarray]:
    """Joins each label's rows that are at most `gap` apart. An event has its best row's score."""
    still_open = np.zeros(0, ROW)
    for part in filter(len, parts):
        both = np.sort(np.concatenate([still_open, part]), order=["label", "start"])
        apart = both["start"][1:] - both["stop"][:-1] > gap
        first = np.flatnonzero(np.append(True, apart | (np.diff(both["label"]) != 0)))
        joined = both[first]
        for field in ("stop", "score"):
            joined[field] = np.maximum.reduceat(both[field], first)
        latest = np.append(np.diff(joined["label"]) != 0, True)
        still_open = joined[latest]
        if not latest.all():
            yield joined[~latest]
    yield still_open


def _rows(*columns: np.ndarray) -> np.ndarray:
    listed = np.ones(len(columns[0]), bool)
    return np.rec.fromarrays([*columns, listed], ROW).view(ROW, np.ndarray)  # type: ignore[call-overload]
