"""Slides a window along a recording, holding only a few windows of it at a time."""

from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import soxr
from jaxtyping import Float, Int

from jaxaudio import parallel
from jaxaudio.data import audio, channels
from jaxaudio.data.wav import Samples
from jaxaudio.errors import UserError
from jaxaudio.run.listener import Listener, Waves

LEAST_REST = 0.01  # Of a window. Less at the end is not worth another.


class Block(NamedTuple):
    """Consecutive windows: their ends in the recording's samples, and a row for each."""

    starts: Int[np.ndarray, " windows"]
    stops: Int[np.ndarray, " windows"]
    values: Float[np.ndarray, "windows ..."]


def windows(
    parts: Iterable[Float[np.ndarray, "..."]], *, length: int, hop: float, batch: int
) -> Iterator[Block]:
    """Cuts windows. Window k starts at the sample nearest k x `hop`, so rounding never adds up.

    A last window ends where the recording does. Only a recording shorter than one gives less.
    """
    held, offset, done, covered = np.zeros(0, np.float32), 0, 0, 0

    def block(starts: np.ndarray) -> Block:
        waves = np.stack([held[start - offset :][:length] for start in starts])
        return Block(starts, starts + waves.shape[1], waves)

    def upcoming() -> np.ndarray:
        return np.round((done + np.arange(batch)) * hop).astype(np.int64)

    for part in parts:
        held = np.concatenate([held, part]) if len(held) else part
        while (starts := upcoming())[-1] + length <= offset + len(held):
            yield block(starts)
            done, covered = done + batch, starts[-1] + length
        spent = max(min(starts[0] - offset, len(held) - length), 0)
        held, offset = held[spent:], offset + spent
    end, starts = offset + len(held), upcoming()
    whole = starts[starts + length <= end]
    covered = whole[-1] + length if len(whole) else covered
    if not covered or (end - covered > LEAST_REST * length and starts[len(whole)] < end):
        whole = np.append(whole, max(end - length, 0))
    if len(whole):
        yield block(whole)


def apply(
    model: Listener,
    function: Callable[[Waves], np.ndarray],
    parts: Iterable[Samples],
    *,
    sample_rate: int,
    hop_s: float,
    channel: int,
) -> Iterator[Block]:
    """Yields `function` of each window of a recording that comes in `parts`, on all cores."""

    def work(block: Block) -> Block:
        waves = np.stack([channels.mono(window, channel) for window in block.values])
        values = function(conform(model, waves, sample_rate))
        if not np.isfinite(values).all():
            raise UserError("makes the networks overflow. Lower its level, or remove it.")
        return block._replace(values=values)

    length, hop = model.length(sample_rate), max(hop_s * sample_rate, 1.0)
    return parallel.each(work, windows(parts, length=length, hop=hop, batch=model.batch))


def window(
    model: Listener, file: Path, start_s: float, channel: int | None = None
) -> Float[np.ndarray, " samples"]:
    """Returns one window, ready for the networks."""
    with audio.naming(file):
        rate, frames, *_ = audio.header(file)
        if not 0 <= start_s < frames / rate:
            raise UserError(f"lasts {frames / rate:g} s, so nothing starts at {start_s:g} s.")
        start = int(start_s * rate)
        wave = audio.read(file, start, start + model.length(rate), model.channel(channel))
    return conform(model, wave[None], rate)[0]


def conform(model: Listener, waves: Waves, sample_rate: int) -> Float[np.ndarray, "windows own"]:
    """Gives windows the run's rate and length, each by itself, just as in training."""
    if sample_rate != (own := model.config.data.sample_rate):
        waves = soxr.resample(waves.T, sample_rate, own).T
    missing = model.samples - waves.shape[1]
    return np.pad(waves, ((0, 0), (0, missing))) if missing > 0 else waves[:, : model.samples]
