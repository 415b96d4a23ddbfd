"""Finds motifs: lines of a few seconds that return at other pitches while other voices go on.

Short stretches of one register are tried as lines. One that returns is replaced by the line that
its entries agree on, and looked for again. So no voice has to be followed through the piece.
"""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float

from jaxaudio.music import roll
from jaxaudio.music.notes import PITCHES
from jaxaudio.music.roll import FRAME_S, MARGIN, Entry, Notes, Roll

# Times are in frames, intervals in semitones, and scores in log-likelihood ratios.
_SEED_FRAMES, _SEED_REACH, _SEED_STRENGTH = 100, 5, 0.3
_SEED_SCORE, _ENTRY_SCORE, _MOTIF_SCORE = 8.0, 9.0, 13.0
_LUCK = 7.0  # About the score that a search through a piece finds for any line.
_BESIDE_THE_BEST = 0.25  # The least score of a motif, as a share of the best in its piece.
_SEEDS_TRIED, _ROUNDS = 40, 4
_ROUGH_TEMPI, _TEMPI = 1.04 ** np.arange(-2, 3), 1.017 ** np.arange(-8, 9)
_LEAST_NOTES, _LEAST_ENTRIES, _SHORTEST, _LONGEST = 5, 3, 56, 280
_LEAST_SHARE = 0.4  # Of the best repeat's score, for another entry.
_MOST_TAKEN = 0.4  # Of a seed's notes, by earlier motifs.
_GROWTH_FRAMES, _GROWTH_SEMITONES = 80, 7  # How far a line may grow in a round.
_NOTE_COST = 0.75
_LEAST_STEP, _USUAL_STEP, _MOST_STEP, _WAIT_COST = 4, 16, 70, 0.03  # From one note to the next.
_USUAL_LEAP, _MOST_LEAP, _LEAP_COST = 4, 12, 0.3
_SAME_TIME = 2
_MOST_ACCOMPANIED = 0.6  # If more of the other notes return too, it is a section and not a motif.
_LAST_NOTE = 1.5  # How long it lasts, in the line's usual steps.


class _Motif(NamedTuple):
    line: Notes
    entries: list[Entry]


def find(heard: pd.DataFrame) -> pd.DataFrame:
    """Returns the `pattern`, `start_s` and `end_s` of each entry, given `notes.transcribe`'s."""
    found = [*_scored_spans(heard)] if len(heard) else []
    spans = [own for score, own in found if score >= _BESIDE_THE_BEST * max(found)[0]]
    rows = [(number, *span) for number, own in enumerate(sorted(spans), 1) for span in own]
    types = {"pattern": int, "start_s": float, "end_s": float}
    return pd.DataFrame(rows, columns=[*types]).astype(types)


def _scored_spans(heard: pd.DataFrame) -> Iterator[tuple[float, list[tuple[float, float]]]]:
    """Yields each motif's score and entries. A note belongs to the first motif that takes it."""
    frames = np.round(heard.onset_s.to_numpy() / FRAME_S).astype(int) + MARGIN
    notes, strengths = Notes(frames, heard.pitch.to_numpy()), heard.strength.to_numpy()
    is_taken = np.zeros(len(heard), bool)
    rolls = roll.rolls(notes, strengths, is_taken)
    for places, seed in _seeds(rolls, notes, strengths):
        motif = None if is_taken[places].mean() > _MOST_TAKEN else _grown(rolls, notes, seed)
        if not motif or (score := _score(rolls, motif)) < _MOTIF_SCORE:
            continue
        owned = [_is_in(roll.seen_from(rolls, notes, own), motif.line) for own in motif.entries]
        if _is_a_voice(rolls, notes.only(strengths > _SEED_STRENGTH), motif):
            last = _LAST_NOTE * np.median(np.diff(motif.line.frames))
            ends = (own.frames(motif.line)[[0, -1]] + [0, last] - MARGIN for own in motif.entries)
            yield score, sorted((max(a, 0) * FRAME_S, b * FRAME_S) for a, b in ends)
        is_taken |= np.any(owned, axis=0)
        rolls = roll.rolls(notes, strengths, is_taken)


def _seeds(
    rolls: list[Roll], notes: Notes, strengths: Float[np.ndarray, " notes"]
) -> list[tuple[np.ndarray, _Motif]]:
    """Returns the stretches of one register that return best, with their places among the notes."""
    by_time = np.lexsort([-strengths, notes.frames])
    strong = by_time[strengths[by_time] > _SEED_STRENGTH]
    frames, pitches = notes.only(strong)
    starts = range(MARGIN, notes.frames[-1], _SEED_FRAMES // 2)
    found = []
    for start, middle in itertools.product(starts, PITCHES[_SEED_REACH:-_SEED_REACH:_SEED_REACH]):
        is_now = (start <= frames) & (frames < start + _SEED_FRAMES)
        places = strong[is_now & (abs(pitches - middle) <= _SEED_REACH)]
        places = places[np.unique(notes.frames[places], return_index=True)[1]]  # One at a time.
        if len(places) <= _LEAST_NOTES:
            continue
        line = notes.only(places).centred()
        entries = roll.entries(rolls, line, _ROUGH_TEMPI, _SEED_SCORE - 3)[:6]
        if len(entries) > 1:  # The first is the stretch itself.
            clear = entries[:2] + [own for own in entries[2:] if own.score > _SEED_SCORE]
            promise = entries[1].score + sum(max(own.score - _SEED_SCORE, 0) for own in clear[1:])
            found.append((promise, places, _Motif(line, clear)))
    return [own[1:] for own in sorted(found, key=lambda own: -own[0])[:_SEEDS_TRIED]]


def _grown(rolls: list[Roll], notes: Notes, motif: _Motif) -> _Motif | None:
    for _ in range(_ROUNDS):
        line = _agreed(rolls, notes, motif)
        if len(line.frames) < _LEAST_NOTES:
            return None
        entries = roll.entries(rolls, line := line.centred(), _TEMPI, _ENTRY_SCORE)
        if len(entries) < 2:
            return None
        motif = _Motif(line, [e for e in entries if e.score >= _LEAST_SHARE * entries[1].score])
    return motif


def _score(rolls: list[Roll], motif: _Motif) -> float:
    """Returns what its repeats add beyond luck, less the cost of stating the line.

    A figure such as a scale fits fairly well all through a piece, so its repeats prove less.
    """
    others = roll.entries(rolls, motif.line, _TEMPI, -_LUCK)[len(motif.entries) :]
    usual = np.median([entry.score for entry in others] or 0).clip(0)
    repeats = sum(entry.score - _LUCK - usual for entry in motif.entries[1:])
    return float(repeats - len(motif.line.frames) * _NOTE_COST / 2)


def _agreed(rolls: list[Roll], notes: Notes, motif: _Motif) -> Notes:
    """Returns the one voice, in and around a motif's entries, that most of them have."""
    seen = [roll.seen_from(rolls, notes, entry) for entry in motif.entries]
    frames, pitches = np.unique(np.hstack(seen), axis=1)
    low = max(motif.line.pitches.min() - _GROWTH_SEMITONES, PITCHES[0])
    high = min(motif.line.pitches.max() + _GROWTH_SEMITONES, PITCHES[-1])
    is_near = abs(frames) < min(motif.line.frames[-1] + _GROWTH_FRAMES, _LONGEST * 2 // 3)
    tried = Notes(frames, pitches).only(is_near & (low <= pitches) & (pitches <= high))

    # Every note that is tried comes from one entry, whose own support proves nothing.
    supports = np.array([roll.support(rolls, tried, entry) for entry in motif.entries])
    gains = supports.sum(axis=0) - supports.max(axis=0) - _NOTE_COST
    tried, gains = tried.only(gains > -1), gains[gains > -1]
    path = _best_path(tried, gains)
    while path and tried.frames[path[-1]] - tried.frames[path[0]] > _LONGEST:
        path.pop(0 if gains[path[0]] < gains[path[-1]] else -1)
    return tried.only(np.array(path, int))


def _best_path(notes: Notes, gains: Float[np.ndarray, " notes"]) -> list[int]:
    """Returns the notes that one voice could sing with the greatest gain."""
    totals, previous = gains.copy(), np.full(len(gains), -1)
    for place in range(1, len(gains)):
        steps = notes.frames[place] - notes.frames[:place]
        leaps = abs(notes.pitches[place] - notes.pitches[:place])
        costs = _LEAP_COST * (leaps - _USUAL_LEAP).clip(0) + _WAIT_COST * (
            steps - _USUAL_STEP
        ).clip(0)
        may_follow = (steps >= _LEAST_STEP) & (steps <= _MOST_STEP) & (leaps <= _MOST_LEAP)
        before = np.where(may_follow, totals[:place] - costs, 0)
        if before.max() > 0:
            previous[place], totals[place] = before.argmax(), totals[place] + before.max()
    path = [int(totals.argmax())] if len(totals) else []
    while path and previous[path[0]] >= 0:
        path.insert(0, int(previous[path[0]]))
    return path


def _is_in(notes: Notes, others: Notes) -> Bool[np.ndarray, " notes"]:
    """Says of each note whether one of the others is within a moment and a semitone of it."""
    is_then = abs(notes.frames[:, None] - others.frames) <= _SAME_TIME
    return (is_then & (abs(notes.pitches[:, None] - others.pitches) <= 1)).any(axis=1)


def _is_a_voice(rolls: list[Roll], notes: Notes, motif: _Motif) -> bool:
    """Says whether it enters often, at more than one pitch, and with other company each time."""
    line, entries = motif
    if len(entries) < _LEAST_ENTRIES or np.ptp(line.frames) < _SHORTEST:
        return False
    middle = Notes(np.zeros(1, int), np.array([int(np.median(line.pitches))]))
    if np.ptp([roll.seen_from(rolls, middle, entry).pitches[0] for entry in entries]) < 2:
        return False
    company = []
    for entry in entries:
        seen = roll.seen_from(rolls, notes, entry)
        seen = seen.only(abs(seen.frames) <= line.frames[-1])
        company.append(seen.only(~_is_in(seen, line)))
    returning = [
        max(_is_in(own, other).sum() for other in company if other is not own) / len(own.frames)
        for own in company
        if len(own.frames)
    ]
    return not returning or bool(np.median(returning) < _MOST_ACCOMPANIED)
