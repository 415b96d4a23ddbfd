"""What an autoencoder learns from: excerpts of unlabelled audio, or images."""

import dataclasses
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
from jaxtyping import Float, Int
from ml_collections import FrozenConfigDict

from jaxaudio.data import inventory, paths
from jaxaudio.errors import UserError
from jaxaudio.music import images, signals
from jaxaudio.music.recipe import build, frontend
from jaxaudio.run import config as configs

_HELD_OUT, _MOST_EXAMPLES, _FLAT = 0.1, 2**16, 1e-3


@dataclasses.dataclass(frozen=True)
class Examples:
    """What pairs are drawn from. The `held_out` ones share no sample with the rest."""

    name: str
    values: Float[np.ndarray, "examples ..."]
    held_out: np.ndarray
    labels: Int[np.ndarray, " examples"] | None = None
    notes: Sequence[str] = ()


def prepare(config: FrozenConfigDict, data: Path) -> tuple[FrozenConfigDict, Examples]:
    """Makes examples from a folder of recordings and scores, or from what `images.read` takes."""
    if config.model.pairs == "image":
        values, labels = images.read(data, config.model.size)
        held_out = np.random.default_rng(0).permutation(len(values)) < max(0.2 * len(values), 2)
        return config, Examples(data.name, values, held_out, labels)
    found, left_out = inventory.recordings([data], also=signals.is_score)
    config = with_rate(config, found)
    waves = (signals.read(file, config.data.sample_rate) for file in found)
    if config.model.pairs == "constant_q":
        waves = (signals.frames(frontend(config), wave) for wave in waves)
    notes = [f"Read as unlabelled audio: {len(found)} files.", *left_out.sentences()]
    examples = excerpts(config, paths.printable(data.resolve().name), waves)
    return config, dataclasses.replace(examples, notes=notes)


def with_rate(config: FrozenConfigDict, recordings: Sequence[Path]) -> FrozenConfigDict:
    rate = config.data.sample_rate or signals.natural_rate(recordings)
    return configs.change(config, {"data.sample_rate": rate})


def excerpts(config: FrozenConfigDict, name: str, recordings: Iterable[np.ndarray]) -> Examples:
    """Cuts frames or samples into overlapping excerpts. The last tenth of them all is held out."""
    span = build(config).pairs.span  # type: ignore[attr-defined]
    step, rng = max(span // 2, 1), np.random.default_rng(0)
    kept: list[tuple[int, float, np.ndarray]] = []  # With each one's place, and a lot for thinning.
    count, share = 0, 1.0
    for x in recordings:
        for at in range(0, len(x) - span - step + 1, step):
            count, lot, excerpt = count + 1, rng.random(), x[at : at + span + step]
            if lot < share and np.ptp(excerpt) > _FLAT * np.abs(excerpt).max():
                kept.append((count, lot, excerpt.copy()))
            if len(kept) > _MOST_EXAMPLES:
                share /= 2
                kept = [row for row in kept if row[1] < share]
    if len(kept) < 8:
        raise UserError(f"{name} is too short or too silent to learn from. Give more sound.")
    places, _, values = map(np.array, zip(*kept, strict=True))
    first = min(places[int((1 - _HELD_OUT) * len(places))], places[-2])
    apart = (places >= first) | (places < first - 3)  # Three steps cover an excerpt.
    return Examples(name, values[apart], places[apart] >= first)
