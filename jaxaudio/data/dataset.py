"""Turns a listing into equally long clips at one sample rate, and finds which belong together."""

import collections
import copy
import functools
import hashlib
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import soxr
from jaxtyping import Float, Int
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from jaxaudio import parallel
from jaxaudio.data import audio, channels, copies, measuring, prints, windows
from jaxaudio.data.sources import Listing
from jaxaudio.errors import UserError, raise_all
from jaxaudio.storage import cache, files


class Corpus:
    """A measured listing that remembers its last decoding, for many configs to share.

    Attributes:
        rows: All of the listing.
        clips: Its rows that are not unsure.
        prints: Returns each file's print, by its digest.
        originals: Returns, by its digest, the digest that stands for each file and its copies.
        fingerprint: Changes with the audio or the table, but not when the data's folder moves.
    """

    def __init__(self, listing: Listing) -> None:
        self.name, self.source = listing.name, listing.source
        rows = measuring.measure(listing.clips)
        self._hold(rows, listing.notes + measuring.remarks(rows))
        # Made when first asked for, and then shared with every corpus that comes from this one.
        self.prints = functools.cache(functools.partial(prints.of_files, rows))
        self.originals = functools.cache(lambda: copies.originals(self.prints()))

    def changed(self, rows: pd.DataFrame, notes: Iterable[str] = ()) -> "Corpus":
        """Returns a corpus of the same source with other rows, and more notes."""
        other = copy.copy(self)
        other._hold(rows, [*self.notes, *notes])
        return other

    def _on_channel(self, channel: int | None) -> "Corpus":
        """Returns the corpus with every clip heard on that channel, if one is given."""
        return self.changed(on_channel(self.rows, channel)) if channel else self

    def _windows(self, seconds: float, hop_s: float, by_overlap: bool = False) -> "Corpus":
        """Returns the whole recordings as windows, taking each row as a labelled interval."""
        cut = windows.cut(self.rows, seconds=seconds, hop_s=hop_s, by_overlap=by_overlap)
        return self.changed(*cut)

    def _hold(self, rows: pd.DataFrame, notes: list[str]) -> None:
        self.rows, self.notes = rows, notes
        self.clips = rows[~rows.unsure].reset_index(drop=True)
        if self.clips.empty:
            raise UserError(f"Every label in {self.source} is unsure. Give some that are sure.")
        self.on_channel = functools.lru_cache(maxsize=1)(self._on_channel)
        self.windows = functools.lru_cache(maxsize=1)(self._windows)
        self.decode = functools.lru_cache(maxsize=1)(functools.partial(decode, self.clips))
        columns = ["path", "label", "group", "fold", "split", "start", "stop", "file_digest"]
        columns += [name for name in ("channel", "unsure") if rows[name].any()]
        columns += [*rows.filter(["rejected"])]
        described = ascii(rows.filter(columns).to_dict("list"))
        self.fingerprint = hashlib.sha256(described.encode()).hexdigest()


def on_channel(rows: pd.DataFrame, channel: int) -> pd.DataFrame:
    """Returns a measured listing in which every file with several channels is heard on that one."""
    counts = rows.channels
    if len(narrow := rows[(counts > 1) & (counts < channel)]):
        lack = channels.lacking(channel, narrow.channels.iloc[0])
        raise UserError(f"{narrow.origin.iloc[0]} {lack}")
    return rows.assign(channel=channel * (counts > 1))


def is_annotated(rows: pd.DataFrame) -> pd.Series:
    """Says of each row whether it is a mark in a recording, and not a clip."""
    return rows.get("annotated", pd.Series(False, rows.index)).eq(True)


def is_reviewed(rows: pd.DataFrame) -> pd.Series:
    """Says of each row whether it is a detection with a verdict."""
    return rows.get("reviewed", pd.Series(False, rows.index)).eq(True)


def durations(clips: pd.DataFrame) -> pd.Series:
    return (clips.stop - clips.start) / clips.sample_rate


def natural_rate(clips: pd.DataFrame) -> int:
    """Returns the highest of the classes' median rates.

    No class loses its band, and no odd file decides.
    """
    return int(clips.groupby("label").sample_rate.quantile(0.5, interpolation="higher").max())


def natural_seconds(clips: pd.DataFrame) -> float:
    """Returns a length that holds 95% of the clips whole, so a few long ones do not slow all."""
    return float(durations(clips).quantile(0.95, interpolation="lower"))


def decode(
    clips: pd.DataFrame, *, sample_rate: int, samples: int
) -> tuple[Float[np.ndarray, "clips samples"], list[str | None]]:
    """Returns the measured clips' waveforms, and a digest of each one's sound, or None for silence.

    Both are kept in the cache, the digests after the waveforms.
    """
    end = 4 * len(clips) * samples

    def fill(put: cache.Put, sound: audio.Sound, rows: list[Any]) -> None:
        for place, stretch in sound.stretches([(max(row.start, 0), row.stop) for row in rows]):
            clip = rows[place]
            # A window may begin before its recording.
            wave = np.pad(channels.mono(stretch, clip.channel), (max(-clip.start, 0), 0))
            part = loudest(soxr.resample(wave, clip.sample_rate, sample_rate), samples)
            put(4 * clip.Index * samples, part.tobytes())
            if digest := audio.Survey().add(stretch, clip.channel).sound:
                put(end + 32 * clip.Index, bytes.fromhex(digest))

    numbered = clips.reset_index(drop=True)
    parts = clips[["file_digest", "start", "stop", "channel"]].to_dict("list")
    code = measuring.decoder_version(), files.digest(Path(__file__)), soxr.__version__
    stored = cache.mapped(
        end + 32 * len(clips),
        lambda put: for_each_file(functools.partial(fill, put), numbered),
        what=f"{len(clips)} clips of {samples / sample_rate:g} s at {sample_rate} Hz",
        key=ascii((parts, sample_rate, samples, code)),
    )
    digests = [row.tobytes().hex() if row.any() else None for row in stored[end:].reshape(-1, 32)]
    return stored[:end].view(np.float32).reshape(len(clips), samples), digests


def sounds(clips: pd.DataFrame) -> list[str | None]:
    """Returns the digests that `decode` gives, for clips too long to hold."""
    found: dict[Any, audio.Survey] = {}
    for own in for_each_file(survey, clips):
        found |= own
    return [found[index].sound for index in clips.index]


def survey(sound: audio.Sound, rows: list[Any]) -> dict[Any, audio.Survey]:
    """Reads the clips of one recording through, and returns what that shows, by their rows."""
    surveys = {row.Index: audio.Survey() for row in rows}
    for place, part, _ in sound.parts([(row.start, row.stop) for row in rows]):
        surveys[rows[place].Index].add(part, rows[place].channel)
    return surveys


def by_file(clips: pd.DataFrame) -> list[list[Any]]:
    """Returns the rows of each recording, as named tuples."""
    rows = collections.defaultdict(list)
    for row in clips.itertuples():
        rows[row.file].append(row)
    return [*rows.values()]


def loudest(wave: Float[np.ndarray, " long"], samples: int) -> Float[np.ndarray, " short"]:
    """Returns the stretch of `samples` samples with the most energy, or all of a shorter wave."""
    if len(wave) <= samples:
        return wave
    energy = np.cumulative_sum((wave - wave.mean()) ** 2, dtype=np.float64, include_initial=True)
    start = np.argmax(energy[samples:] - energy[:-samples])
    return wave[start : start + samples]


def connect(*keys: Iterable[Any]) -> Int[np.ndarray, " clips"]:
    """Numbers groups so that clips which share any key, even through other clips, share a group.

    A key of None connects nothing.
    """
    codes = np.stack([pd.factorize(pd.Series(key))[0] for key in keys])
    count = codes.shape[1]
    kind, clip = np.nonzero(codes >= 0)
    nodes = count * (len(keys) + 1)  # The clips, then the values of each kind of key.
    edges = (clip, (kind + 1) * count + codes[kind, clip])
    graph = coo_array((np.ones(len(clip)), edges), shape=(nodes, nodes))
    return connected_components(graph, directed=False)[1][:count]


def for_each_file(
    function: Callable[[audio.Sound, list[Any]], Any], clips: pd.DataFrame
) -> list[Any]:
    """Applies `function` to each recording and its rows, on all cores.

    Raises one error that names every bad file.
    """

    def attempt(rows: list[Any]) -> Any:
        try:
            with audio.opened(rows[0].file) as sound:
                return function(sound, rows)
        except UserError as error:
            return UserError(f"{rows[0].origin} {error}")

    results = list(parallel.each(attempt, by_file(clips)))
    raise_all([str(result) for result in results if isinstance(result, UserError)])
    return results
