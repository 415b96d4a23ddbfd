"""The sounds on which an export is checked."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import soxr
from jaxtyping import Float

from jaxaudio.data import audio, dataset, inventory, lookup
from jaxaudio.errors import UserError
from jaxaudio.run.model import Model

_CLIPS = 24
_LOOKED_AT = 40  # Of a long recording, the loudest of so many first windows is taken.


def files(model: Model, given: Sequence[Path]) -> tuple[list[Path], str]:
    """Returns the recordings that were given, or else the run's own, and what to call them."""
    if given:
        return inventory.recordings(given)[0], "your recordings"
    source = Path(model.run.manifest.get("source") or "")
    folder = source if source.is_dir() else source.parent
    own = [folder / path for path in model.run.data.path.unique()]
    if found := [*filter(Path.is_file, own)]:
        return found, "its training audio"
    return [*lookup.listing(None).clips.file], "synthetic calls, since its own audio was not found"


def waves(model: Model, recordings: list[Path], samples: int) -> Float[np.ndarray, "clips samples"]:
    """Returns windows at the run's rate, from all over the list. A few files give several each."""
    chosen = recordings[:: max(len(recordings) // _CLIPS, 1)][:_CLIPS]
    rate, each, found = model.config.data.sample_rate, _CLIPS // len(chosen), []
    for file in chosen:
        with audio.naming(file):
            own_rate, frames, *_ = audio.header(file)
            length = round(samples * own_rate / rate)
            for start in range(0, frames, _LOOKED_AT * length)[:each]:
                stretch = audio.read(file, start, start + _LOOKED_AT * length, model.channel(None))
                wave = dataset.loudest(soxr.resample(stretch, own_rate, rate), samples)
                found.append(np.pad(wave, (0, samples - len(wave))))
    if not found:
        raise UserError(f"{recordings[0]} has no sound to check the export on. Give other audio.")
    return np.stack(found)
