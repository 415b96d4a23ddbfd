"""Notes as a piano roll of evidence, in which a line is looked for at every time and pitch."""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int
from scipy import ndimage, signal

from jaxaudio.music.notes import PITCHES

FRAME_S = 0.025
MARGIN = 400  # Empty frames before and after the notes, into which a line may reach.
_SPARE_ROWS = 12
_UNIT = 8  # Evidence is kept in whole parts of a log-likelihood ratio, which add up fast.
_MISSED = 0.25  # The share of a line's notes that are changed, or not heard.
_BENT = 0.15  # The share that are a semitone off, when a line moves by semitones.
_SURE = 0.5  # The strength of a note that is surely there.
_AROUND_FRAMES, _AROUND_ROWS = 240, 7  # Whose notes say how likely one is by chance.
_CHANCE, _LEAST_CHANCE = 0.7, 0.03
_TEMPO_COST = 10.0  # For each unit of the log of a change in tempo.
_MAJOR = np.array([0, 2, 4, 5, 7, 9, 11])


class Notes(NamedTuple):
    """In the order of time. A line's frames count from its middle."""

    frames: Int[np.ndarray, " notes"]
    pitches: Int[np.ndarray, " notes"]

    def only(self, chosen: np.ndarray) -> "Notes":
        return Notes(self.frames[chosen], self.pitches[chosen])

    def centred(self) -> "Notes":
        return Notes(self.frames - (self.frames[0] + self.frames[-1]) // 2, self.pitches)


class Roll(NamedTuple):
    """How much likelier each moment is if a line has a note there, on one scale.

    Attributes:
        rows: That of each MIDI pitch. A line returns some rows higher or lower.
    """

    rows: Int[np.ndarray, " pitches"]
    evidence: Int[np.ndarray, "rows frames"]


class Entry(NamedTuple):
    """A line as it is heard: around a frame, so many rows higher on one roll, and at some tempo."""

    score: float
    roll: int
    frame: int
    rise: int
    tempo: float

    def frames(self, line: Notes) -> Int[np.ndarray, " notes"]:
        return self.frame + np.round(line.frames * self.tempo).astype(int)


def rolls(
    notes: Notes, strengths: Float[np.ndarray, " notes"], is_taken: Bool[np.ndarray, " notes"]
) -> list[Roll]:
    """Returns a roll of semitones, and one of the degrees of the piece's scale.

    A line may keep its intervals exactly, or stay in the key. Notes that are taken are left out.
    """
    semitones, classes = np.arange(128), np.bincount(notes.pitches % 12, strengths, 12)
    tonic = np.argmax([classes[(_MAJOR + own) % 12].sum() for own in range(12)])
    octaves, within = np.divmod(semitones - tonic, 12)
    degrees = len(_MAJOR) * octaves + np.searchsorted(_MAJOR, within, "right")
    heard = np.minimum(strengths / _SURE, 1) ** 1.5
    return [_roll(*scale, notes, heard, is_taken) for scale in [(semitones, _BENT), (degrees, 0.0)]]


def _roll(
    steps: np.ndarray, bent: float, notes: Notes, heard: np.ndarray, is_taken: np.ndarray
) -> Roll:
    rows = steps - steps[PITCHES[0]] + _SPARE_ROWS
    places = rows[notes.pitches], notes.frames
    image = np.zeros((rows[PITCHES[-1]] + _SPARE_ROWS + 1, notes.frames[-1] + MARGIN + 1), "f")
    np.maximum.at(image, places, heard)

    # Voices share their onsets, so the chance is that of this pitch, given that there is an onset.
    around = _AROUND_ROWS if bent else _AROUND_ROWS - 2, _AROUND_FRAMES
    onsets = ndimage.uniform_filter1d(1.0 * image.any(axis=0), _AROUND_FRAMES, mode="constant")
    usual = ndimage.uniform_filter(image, around, mode="constant") / (onsets + 1e-3)
    image[places[0][is_taken], places[1][is_taken]] = 0
    ratios = image / (_CHANCE * usual + _LEAST_CHANCE)

    ratios = np.maximum((1 - bent) * ratios, bent * ndimage.maximum_filter1d(ratios, 3, axis=0))
    on_time, nearly = (ndimage.maximum_filter1d(ratios, frames, axis=1) for frames in (3, 5))
    evidence = np.log(_MISSED + (1 - _MISSED) * np.maximum(on_time, nearly / 2))
    return Roll(rows, np.round(_UNIT * evidence).astype(np.int16))


def entries(
    every: Sequence[Roll], line: Notes, tempi: Float[np.ndarray, " tempi"], least: float
) -> list[Entry]:
    """Returns where a line scores at least so much, best first and hardly overlapping."""
    ways = [*itertools.product(range(len(every)), tempi)]
    scores = np.stack([_sums(every[own], line, tempo).max(axis=0) / _UNIT for own, tempo in ways])
    scores -= _TEMPO_COST * np.abs(np.log([tempo for _, tempo in ways]))[:, None]
    apart = max(0.6 * np.ptp(line.frames), 1)
    peaks, _ = signal.find_peaks(
        np.pad(scores.max(axis=0), 1, constant_values=-np.inf), least, distance=apart
    )
    found = []
    for at in (peaks - 1).tolist():
        number, tempo = ways[scores[:, at].argmax()]
        lowest = _sums(every[number], line, tempo, at, at + 1).argmax()
        rise = int(lowest - every[number].rows[line.pitches].min())
        found.append(Entry(scores[:, at].max(), number, at + MARGIN, rise, tempo))
    return sorted(found, reverse=True)


def _sums(
    roll: Roll, line: Notes, tempo: float, start: int = 0, stop: int | None = None
) -> Int[np.ndarray, "lowest_rows frames"]:
    """Returns a line's evidence at each height, and at these frames between the margins."""
    rows, evidence = roll
    stop = stop or evidence.shape[1] - 2 * MARGIN
    heights = rows[line.pitches] - rows[line.pitches].min()
    sums = np.zeros((len(evidence) - heights.max(), stop - start), np.int16)
    for row, delay in zip(heights, MARGIN + np.round(line.frames * tempo).astype(int), strict=True):
        sums += evidence[row : row + len(sums), delay + start : delay + stop]
    return sums


def support(every: Sequence[Roll], line: Notes, entry: Entry) -> Float[np.ndarray, " notes"]:
    """Returns the evidence for each of a line's notes in one entry."""
    rows, evidence = every[entry.roll]
    own = (rows[line.pitches] + entry.rise).clip(0, len(evidence) - 1)
    return evidence[own, entry.frames(line)] / _UNIT


def seen_from(every: Sequence[Roll], notes: Notes, entry: Entry) -> Notes:
    """Returns notes as they would lie in the line of which this is an entry."""
    rows = every[entry.roll].rows
    frames = np.round((notes.frames - entry.frame) / entry.tempo).astype(int)
    return Notes(frames, np.searchsorted(rows, rows[notes.pitches] - entry.rise))
