"""Alignment and repeats from files to tables, with a stored model or one made for them."""

import dataclasses
import logging
import math
import tempfile
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import soxr
from jaxtyping import Float

from jaxaudio.errors import UserError, raise_all
from jaxaudio.music import align, examples, motifs, notes, recipe, repeats, run, signals
from jaxaudio.run import config as configs

_SILENCE = 1e-4  # Of the loudest frame's energy.
_LEAST_PATCHES = 2
_STEADY = 0.05  # Of a frame's SD.
_SHORTEST_FRAMES = 132  # Of a repeat: six seconds of music.
_MUSIC_FRAME_S = 0.04  # A frame is shorter if the sound is heard as if slowed down.
_MOTIF_PART_S, _MOST_MOTIF_S = 300, 3600  # The time to search a part grows as its square.


class Heard(NamedTuple):
    """A file's `unit` features, without the silence at its ends.

    Attributes:
        wave: From the file's start to the end of its sound, at `sample_rate`.
    """

    features: Float[np.ndarray, "frames features"]
    start_s: float
    frame_s: float
    wave: Float[np.ndarray, " samples"]
    sample_rate: int


@dataclasses.dataclass(frozen=True)
class Found:
    """A table, and a matrix of cosines to draw it on, whose edges are at `extent_s`."""

    table: pd.DataFrame
    cosines: Float[np.ndarray, "rows columns"]
    extent_s: tuple[float, float, float, float]
    confidence: float | None = None


def hear(files: Sequence[Path], workdir: Path | None, agreed: Collection[str] = ()) -> list[Heard]:
    """Encodes files with the autoencoder in `workdir`, or with one first trained on them."""
    raise_all([f"{file} is not a file. Check the path." for file in files if not file.is_file()])
    trained = run.load(workdir, agreed) if workdir else None
    config = trained.config if trained else examples.with_rate(configs.load("cae"), files)
    if config.model.pairs != "constant_q":
        raise UserError(f"{workdir} was not trained on constant-Q patches. Use --config=cae.")
    frontend, rate = recipe.frontend(config), config.data.sample_rate
    frames, places = [], []
    for file in files:
        whole = signals.read(file, rate)
        wave, start = sounding(whole, frontend.hop)
        if not len(wave):
            raise UserError(f"{file} is silent. Give a recording with sound in it.")
        if len(wave) < (least := _LEAST_PATCHES * config.model.size * frontend.hop):
            raise UserError(
                f"{file} is too short: its sound lasts {len(wave) / rate:.2f} s, and it takes "
                f"{least / rate:.2f} s. Give a longer recording."
            )
        frames.append(signals.frames(frontend, wave))
        places.append((start / rate, frontend.hop / rate, whole[: start + len(wave)], rate))
        # Features are taken less their mean, which would leave only rounding to match.
        if (
            np.quantile(np.abs(frames[-1] - np.median(frames[-1], axis=0)).max(axis=1), 0.9)
            < _STEADY
        ):
            raise UserError(f"{file} is almost all one steady sound. Give one that changes.")
    if not trained:
        message = "No --run was given, so an autoencoder is trained on the input first."
        logging.getLogger(__name__).warning(message)
        excerpts = examples.excerpts(config, " with ".join(map(str, files)), frames)
        with tempfile.TemporaryDirectory() as scratch:
            trained = run.train(config, excerpts, Path(scratch))
    features = (align.unit(run.magnitudes(trained, own)) for own in frames)
    return [Heard(x, *own) for x, own in zip(features, places, strict=True)]


def sounding(
    wave: Float[np.ndarray, " samples"], hop: int
) -> tuple[Float[np.ndarray, " kept"], int]:
    """Returns a wave without the silence at its ends, and where that starts."""
    blocks = wave[: len(wave) // hop * hop].reshape(-1, hop)
    if not len(blocks):
        return wave[: len(wave) * bool(wave.any())], 0
    energies = blocks.var(axis=1)
    loud = np.flatnonzero(energies > max(_SILENCE * energies.max(), 1e-14))
    start, stop = (int(loud[0]) * hop, int(loud[-1] + 1) * hop) if len(loud) else (0, 0)
    return wave[start:stop], start


def time_map(a: Heard, b: Heard) -> Found:
    """Returns a table of `a_s` and `b_s`, with a row for every frame of the first piece."""
    path, confidence = align.align(a.features, b.features)
    places = align.time_map(path)
    table = pd.DataFrame({"a_s": _seconds(a, np.arange(len(places))), "b_s": _seconds(b, places)})
    small_a, small_b = (align.pool(x.features, -(-len(x.features) // 600)) for x in (a, b))
    return Found(table, small_a @ small_b.T, (*_ends(a), *_ends(b)), confidence)


def repeated(piece: Heard, shortest_s: float | None = None) -> Found:
    """Returns `pattern`, `start_s` and `end_s` for each time that a section is heard."""
    cosines, factor = repeats.similarity(piece.features)
    shortest_s = shortest_s or _SHORTEST_FRAMES * piece.frame_s
    shortest = max(round(shortest_s / piece.frame_s / factor), 2)
    if len(cosines) < 2 * shortest:
        raise UserError(
            f"The sound is too short to hold a section of {shortest_s:.2g} s twice. Give a longer "
            "recording, or lower --shortest."
        )
    found = repeats.matches(cosines - np.float32(repeats.threshold(cosines, shortest)), shortest)
    return Found(in_seconds(piece, repeats.patterns(found), factor), cosines, _ends(piece) * 2)


def with_motifs(sections: Found, piece: Heard, shortest_s: float | None) -> Found:
    """Adds motifs as further patterns, unless the piece is birdsong or too long to search."""
    table, first_s, end_s = sections.table, 0.0, _ends(piece)[1]
    if piece.frame_s < _MUSIC_FRAME_S or end_s > _MOST_MOTIF_S:
        return sections
    wave = soxr.resample(piece.wave, piece.sample_rate, notes.RATE)
    for part in np.array_split(wave, math.ceil(len(wave) / notes.RATE / _MOTIF_PART_S)):
        found = motifs.find(notes.transcribe(part))
        lengths_s = (found.end_s - found.start_s).groupby(found.pattern).transform("min")
        found = found[lengths_s >= (shortest_s or 0)]
        moved = (found[["start_s", "end_s"]] + first_s).clip(upper=end_s)
        numbers = table.pattern.nunique() + 1 + pd.factorize(found.pattern)[0]
        table = pd.concat([table, moved.assign(pattern=numbers)], ignore_index=True)
        first_s += len(part) / notes.RATE
    return dataclasses.replace(sections, table=table)


def in_seconds(piece: Heard, patterns: pd.DataFrame, factor: int) -> pd.DataFrame:
    start, stop = (_seconds(piece, patterns[c].to_numpy() * factor) for c in ("start", "stop"))
    return patterns[["pattern"]].assign(start_s=start, end_s=stop.clip(max=_ends(piece)[1]))


def _seconds(piece: Heard, frames: np.ndarray) -> np.ndarray:
    return piece.start_s + frames * piece.frame_s


def _ends(piece: Heard) -> tuple[float, float]:
    return piece.start_s, piece.start_s + (len(piece.features) - 1) * piece.frame_s
