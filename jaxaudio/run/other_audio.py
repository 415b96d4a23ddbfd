"""The folders of audio that a config names besides the data: backgrounds, or unlabelled sound."""

import dataclasses
from pathlib import Path

import numpy as np
import pandas as pd
from ml_collections import FrozenConfigDict

from jaxaudio.data import copies, dataset, measuring, prints, windows
from jaxaudio.errors import UserError

_BACKGROUND_SAMPLES = 2**23  # They become a constant of the compiled program.


@dataclasses.dataclass
class OtherAudio:
    """Reads such folders, without any sound of the `data`. It keeps their digests and notes."""

    config: FrozenConfigDict
    data: dataset.Corpus
    digests: list[str] = dataclasses.field(default_factory=list)
    notes: list[str] = dataclasses.field(default_factory=list)

    def pieces(self, key: str, folder: str) -> pd.DataFrame:
        if not folder:
            raise UserError(f"config.{key} is not set. Give a folder of recordings.")
        found, said = measuring.unlabelled(Path(folder).expanduser())
        if len(shared := found.path[found.file_digest.isin(self.data.clips.file_digest)]):
            raise UserError(
                f"{shared.iloc[0]} in config.{key} is also in the data, so networks would train on "
                "clips that they are tested on. Give a folder of other recordings."
            )
        originals = copies.originals({**self.data.prints(), **prints.of_files(found)})
        is_heard = found.file_digest.map(originals).isin(self.data.clips.file_digest.map(originals))
        if is_heard.any():
            count, example = is_heard.sum(), found.path[is_heard].iloc[0]
            said.append(f"Left out, as they share sound with the data: {count}, such as {example}.")
            if (found := found[~is_heard]).empty:
                raise UserError(f"In config.{key}: {said[-1]} Give a folder of other recordings.")
        self.digests += sorted(set(found.file_digest))
        self.notes += [f"In config.{key}: {note}" for note in said]
        return windows.pieces(found, self.config.data.clip_seconds)

    def sample(self, key: str, folder: str, samples: int) -> np.ndarray:
        """Returns as many waves from a folder as a compiled program may hold."""
        pieces = self.pieces(key, folder)
        pieces = pieces.sample(min(len(pieces), _BACKGROUND_SAMPLES // samples + 1), random_state=0)
        waves, _ = dataset.decode(pieces, sample_rate=self.config.data.sample_rate, samples=samples)
        return np.array(waves)
