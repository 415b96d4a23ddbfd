"""Turns a listing into equally long clips at one sample rate, and finds which belong together."""

import copy
import functools
import hashlib
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import soundfile
import soxr
from jaxtyping import Float, Int
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from jaxaudio import cache, parallel
from jaxaudio.data import audio, paths, windows
from jaxaudio.data.sources import Listing
from jaxaudio.errors import UserError, raise_all

_END_TOLERANCE_S = 0.05  # Annotation tools round, and MP3 decoders disagree on the length.


class Corpus:
    """A measured listing that remembers its last decoding, for many configs to share."""

    def __init__(self, listing: Listing) -> None:
        self.name, self.source = listing.name, listing.source
        clips = measure(listing.clips)
        self._hold(clips, listing.notes + _damage(clips))

    def _windows(self, seconds: float, hop_s: float, by_overlap: bool = False) -> "Corpus":
        """The whole recordings as windows, taking each row as a labelled interval."""
        clips, notes = windows.cut(self.clips, seconds=seconds, hop_s=hop_s, by_overlap=by_overlap)
        cut = copy.copy(self)
        cut._hold(clips, self.notes + notes)
        return cut

    def _hold(self, clips: pd.DataFrame, notes: list[str]) -> None:
        self.clips, self.notes = clips, notes
        self.windows = functools.lru_cache(maxsize=1)(self._windows)
        self.decode = functools.lru_cache(maxsize=1)(functools.partial(decode, self.clips))
        # Changes with the audio or the table, but not when the data's folder moves.
        columns = ["path", "label", "group", "fold", "split", "start", "stop", "file_digest"]
        rows = self.clips.filter(columns).to_dict("list")
        self.fingerprint = hashlib.sha256(ascii(rows).encode()).hexdigest()


def measure(clips: pd.DataFrame) -> pd.DataFrame:
    """Adds each file's `audio.Header` and `file_digest`, and the clip's `start` and `stop`."""
    measured, faults = try_to_measure(clips)
    raise_all([f"{clips.origin[i]} {fault}" for i, fault in faults.items()])
    return measured


def try_to_measure(clips: pd.DataFrame) -> tuple[pd.DataFrame, pd.Series]:
    """The clips that can be measured, and by row, why the others cannot."""

    def about(file: Path) -> tuple[Any, ...]:
        try:
            return *audio.header(file), audio.digest(file), None
        except UserError as error:
            return 1, 0, None, None, str(error)

    distinct, fields = clips.file.unique(), [*audio.Header._fields, "file_digest", "fault"]
    found = pd.DataFrame(parallel.each(about, distinct), distinct, fields)
    found = found.loc[clips.file].set_axis(clips.index)
    rate, seconds = found.sample_rate, found.frames / found.sample_rate
    times = clips.reindex(columns=["start_s", "end_s"])
    start_s, end_s = times.start_s.fillna(0), times.end_s.fillna(seconds)
    start, stop = (start_s * rate).round(), (end_s * rate).round()
    overruns = end_s > seconds + _END_TOLERANCE_S
    if "annotated" in clips:  # A label may be a point, and a selection may run into the next file.
        stop, overruns = stop.clip(lower=start + 1), False
    stop, faults = stop.clip(upper=found.frames), found.pop("fault").astype(object)
    bad = faults.notna() | (start >= stop) | overruns
    repeated = faults.notna() & clips.file.duplicated()
    for i in clips.index[bad & faults.isna()]:
        faults[i] = (
            f"lasts {seconds[i]:g} s, so it has no part from {start_s[i]:g} to {end_s[i]:g} s. "
            "Correct the times, or remove the row."
        )
    measured = clips.assign(start=start, stop=stop, **found)[~bad]
    return measured.astype({"start": int, "stop": int}), faults[bad & ~repeated]


def _damage(clips: pd.DataFrame) -> list[str]:
    damaged = clips.dropna(subset="problem").drop_duplicates("file")
    return [f"{clip.path} {clip.problem}" for clip in damaged.itertuples()]


def unlabelled(path: Path) -> pd.DataFrame:
    """A measured listing of a recording, or of all in a folder."""
    files = paths.recordings(path) if path.exists() else []
    if not files:
        raise UserError(f"There is no audio in {path}. Give a recording, or a folder of some.")
    names = [*map(paths.printable, files)]
    return measure(pd.DataFrame({"path": names, "file": files, "origin": names}))


def durations(clips: pd.DataFrame) -> pd.Series:
    return (clips.stop - clips.start) / clips.sample_rate


def natural_rate(clips: pd.DataFrame) -> int:
    """The highest of the classes' median rates: no class loses its band, no odd file decides."""
    return int(clips.groupby("label").sample_rate.quantile(0.5, interpolation="higher").max())


def natural_seconds(clips: pd.DataFrame) -> float:
    """A length that holds 95% of the clips whole, so that a few long ones do not slow all."""
    return float(durations(clips).quantile(0.95, interpolation="lower"))


def decode(
    clips: pd.DataFrame, *, sample_rate: int, samples: int
) -> tuple[Float[np.ndarray, "clips samples"], list[str | None]]:
    """The measured clips' waveforms, and a digest of each one's sound, or None for silence.

    Both are kept in the cache, the digests after the waveforms.
    """
    end = 4 * len(clips) * samples

    def fill(put: cache.Put, clip: Any) -> None:
        # A window may begin before its recording.
        wave = np.pad(
            audio.read(clip.file, max(clip.start, 0), clip.stop), (max(-clip.start, 0), 0)
        )
        part = loudest(soxr.resample(wave, clip.sample_rate, sample_rate), samples)
        put(4 * clip.Index * samples, part.tobytes())
        if sound := audio.survey([wave]).sound:
            put(end + 32 * clip.Index, bytes.fromhex(sound))

    parts = clips[["file_digest", "start", "stop"]].to_dict("list")
    code = [Path(file).read_bytes() for file in (__file__, audio.__file__)]
    libraries = soundfile.__libsndfile_version__, soxr.__version__
    stored = cache.mapped(
        end + 32 * len(clips),
        lambda put: _for_each(functools.partial(fill, put), clips.reset_index(drop=True)),
        what=f"{len(clips)} clips of {samples / sample_rate:g} s at {sample_rate} Hz",
        key=ascii((parts, sample_rate, samples, code, libraries)),
    )
    digests = [row.tobytes().hex() if row.any() else None for row in stored[end:].reshape(-1, 32)]
    return stored[:end].view(np.float32).reshape(len(clips), samples), digests


def sounds(clips: pd.DataFrame) -> list[str | None]:
    """The digests that `decode` gives, for clips too long to hold."""
    return _for_each(lambda c: audio.survey(audio.blocks(c.file, c.start, c.stop)).sound, clips)


def loudest(wave: Float[np.ndarray, " long"], samples: int) -> Float[np.ndarray, " short"]:
    """The stretch of `samples` samples with the most energy, or all of a shorter wave."""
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


def _for_each(function: Callable[[Any], Any], clips: pd.DataFrame) -> list[Any]:
    """Applies `function` to rows on all cores, and raises one error that names every bad clip."""

    def attempt(clip: Any) -> Any:
        try:
            return function(clip)
        except UserError as error:
            return UserError(f"{clip.origin} {error}")

    results = list(parallel.each(attempt, clips.itertuples()))
    raise_all([str(result) for result in results if isinstance(result, UserError)])
    return results
