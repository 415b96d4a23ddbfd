"""Cuts a corpus into the equally long waves that a network hears, to train it or to test it."""

import dataclasses
import functools

import numpy as np
import pandas as pd
from jaxtyping import Float, Int

from jaxaudio.data import dataset, windows

UNLABELLED = -1  # The owner of a piece of audio that is no clip's.


@dataclasses.dataclass(frozen=True, eq=False)
class Examples:
    """Short clips, pieces of long clips and windows of annotated recordings, as one table.

    Nothing is decoded until it is asked for.

    Attributes:
        corpus: Its clips are what has a label and gets a score.
        table: A row for each wave: its recording, `start` and `stop`, and the clip that is its
            `owner`. The first rows are the clips' first pieces, in the clips' order.
        samples: The length of a wave, at `sample_rate`.
        hop_s: If the clips are consecutive windows of whole recordings, the step between them.
    """

    corpus: dataset.Corpus
    table: pd.DataFrame
    sample_rate: int
    samples: int
    hop_s: float | None

    @property
    def are_windows(self) -> bool:
        return self.hop_s is not None

    @property
    def owners(self) -> Int[np.ndarray, " waves"]:
        return self.table.owner.to_numpy()

    @property
    def waves(self) -> Float[np.ndarray, "waves samples"]:
        return self._decoded[0]

    @functools.cached_property
    def clips(self) -> pd.DataFrame:
        """The corpus's clips, with the digest of each one's whole `sound`, or None for silence."""
        clips = self.corpus.clips
        digests = pd.Series(self._decoded[1][: len(clips)], clips.index, object)
        later_owners = self.owners[len(clips) :]
        long = np.unique(later_owners[later_owners != UNLABELLED])
        digests.iloc[long] = dataset.sounds(clips.iloc[long])
        return clips.assign(sound=digests)

    @functools.cached_property
    def shares(self) -> Float[np.ndarray, " waves"]:
        """How much of its clip each wave stands for. A louder one is likelier to have the call."""
        is_part = pd.Series(self.owners).duplicated(keep=False) & (self.owners != UNLABELLED)
        weights = np.ones(len(self.table))
        weights[is_part] = [np.sqrt(self.waves[i].std()) + 1e-9 for i in np.flatnonzero(is_part)]
        totals = pd.Series(weights).groupby(self.owners).transform("sum").where(is_part, 1.0)
        return (weights / totals).to_numpy(np.float32)

    def of(self, clips: Int[np.ndarray, " clips"]) -> Int[np.ndarray, " _"]:
        """Returns the rows of the waves that these clips own."""
        return np.flatnonzero(np.isin(self.owners, clips))

    def with_unlabelled(self, pieces: pd.DataFrame) -> "Examples":
        table = pd.concat([self.table, pieces.assign(owner=UNLABELLED)], ignore_index=True)
        return dataclasses.replace(self, table=table)

    @functools.cached_property
    def _decoded(self) -> tuple[np.ndarray, list[str | None]]:
        if len(self.table) == len(self.corpus.clips):  # The corpus remembers, for other configs.
            return self.corpus.decode(sample_rate=self.sample_rate, samples=self.samples)
        return dataset.decode(self.table, sample_rate=self.sample_rate, samples=self.samples)


def cut(
    corpus: dataset.Corpus,
    *,
    sample_rate: int,
    seconds: float,
    cover: bool,
    hop_s: float | None = None,
    by_overlap: bool = False,
) -> Examples:
    """Returns the corpus as waves of so many `seconds`.

    Args:
        cover: Whether a longer clip gives pieces that cover it, or only its loudest stretch.
        hop_s: If given, the rows are intervals, and their whole recordings are cut into windows.
        by_overlap: As in `windows.cut`.
    """
    if hop_s is not None:
        corpus = corpus.windows(seconds, hop_s, by_overlap)
    clips = corpus.clips
    table = windows.pieces(clips, seconds) if cover else clips.assign(owner=range(len(clips)))
    return Examples(corpus, table, sample_rate, max(round(seconds * sample_rate), 1), hop_s)
