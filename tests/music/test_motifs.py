import numpy as np
import pandas as pd
import pytest

from jaxaudio.music import motifs, notes, signals
from third_party import counterpoint, vienna


@pytest.fixture
def hear(tmp_path):
    def transcribed(played):
        return notes.transcribe(
            signals.read(vienna.write_midi(tmp_path / "a.mid", played), notes.RATE)
        )

    return transcribed


def test_most_notes_of_counterpoint_are_transcribed(hear):
    played = counterpoint.piece(300)[0].query("onset_s < 15")
    heard = hear(played)
    is_then = abs(played.onset_s.to_numpy()[:, None] - heard.onset_s.to_numpy()) < 0.05
    same = is_then & (played.midi_pitch.to_numpy()[:, None] == heard.pitch.to_numpy())
    assert same.any(axis=1).mean() > 0.85 and same.any(axis=0).mean() > 0.8


@pytest.mark.parametrize("seed", [301, 302])
def test_a_motifs_entries_are_found_among_free_voices(seed, hear):
    played, truth = counterpoint.piece(seed, motifs=1)
    found = motifs.find(hear(played))
    ours, true = (own[["start_s", "end_s"]].to_numpy() for own in (found, truth))
    assert abs(true[:, None] - ours).max(axis=2).min(axis=1).max() < 1
    assert found.pattern.nunique() == 1 and len(found) <= len(truth) + 1


def test_free_voices_and_a_passage_that_returns_whole_have_no_motif(hear):
    played = counterpoint.piece(303, motifs=0)[0]
    assert motifs.find(hear(played)).empty
    passage, step = played[played.onset_s < 5], {"onset_s": 6, "offset_s": 6, "midi_pitch": 2}
    again = [passage + n * pd.Series(step | {"velocity": 0}) for n in range(4)]
    assert motifs.find(hear(pd.concat(again).astype(played.dtypes))).empty


def test_silence_has_no_notes_and_no_motif():
    assert motifs.find(notes.transcribe(np.zeros(notes.RATE, "f"))).empty
