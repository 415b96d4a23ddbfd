"""The complex autoencoder's commands, as a user runs them."""

import numpy as np
import pandas as pd
import pretty_midi
import pytest
import soundfile

from jaxaudio.music import signals
from tests.cli.commands import jaxaudio
from third_party import counterpoint, vienna

pytestmark = pytest.mark.slow


def tune(seed, count=40):
    return np.random.default_rng(seed).integers(55, 76, (count, 2))


def write(path, chords, beat_s=0.25):
    midi, piano = pretty_midi.PrettyMIDI(), pretty_midi.Instrument(0)
    times = beat_s * np.arange(len(chords) + 1)
    piano.notes = [
        pretty_midi.Note(90, p, *times[i : i + 2]) for i, own in enumerate(chords) for p in own
    ]
    midi.instruments.append(piano)
    midi.write(str(path.with_suffix(".mid")))
    if path.suffix == ".wav":
        soundfile.write(path, signals.read(path.with_suffix(".mid"), 8000) / 4, 8000)
    return path


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("music")
    write(folder / "other.mid", tune(9, 400))
    small = ["--config.model.bases=64", "--config.train.epochs=30"]
    assert jaxaudio("train", folder, "--config=cae", *small, "--workdir", folder / "run") == 0
    return folder / "run"


@pytest.mark.learns
def test_training_makes_twins_closer_than_random_weights_do_without_collapsing(run, capsys):
    row = pd.read_csv(run / "results.csv").iloc[0]
    assert row.learned_distance < 0.6 * row.random_distance
    assert row.learned_retrieval > 2 * row.random_retrieval
    assert jaxaudio("report", run) == 0 and f"{row.learned_distance:.3f}" in capsys.readouterr().out


@pytest.mark.learns
def test_a_score_aligns_with_a_slower_recording_in_another_key(run, tmp_path, capsys):
    a, b = write(tmp_path / "a.mid", tune(0)), write(tmp_path / "b.wav", tune(0) + 3, 0.3)
    assert jaxaudio("align", a, b, "--run", run, "--output", tmp_path / "map.csv") == 0
    rows = pd.read_csv(tmp_path / "map.csv")
    assert list(rows) == ["a_s", "b_s"] and (rows.b_s - 1.2 * rows.a_s).abs().quantile(0.95) < 0.15
    assert "Warning" not in capsys.readouterr().out and (tmp_path / "map.plot.png").exists()
    assert jaxaudio("align", a, b, "--run", run, "--output", tmp_path / "map.csv") == 2
    stranger = write(tmp_path / "c.wav", tune(1))
    assert jaxaudio("align", a, stranger, "--run", run, "--output", tmp_path / "other.csv") == 0
    assert "low confidence" in capsys.readouterr().out


@pytest.mark.learns
def test_a_transposed_repeat_is_found(run, tmp_path):
    piece = write(tmp_path / "a.wav", np.vstack([tune(0), tune(1), tune(0) - 4, tune(2)]))
    assert jaxaudio("repeats", piece, "--run", run, "--output", tmp_path / "a.csv") == 0
    np.testing.assert_allclose(pd.read_csv(tmp_path / "a.csv"), [[1, 0, 10], [1, 20, 30]], atol=0.9)


def test_a_motif_is_found_in_one_voice_unless_it_is_shorter_than_asked(run, tmp_path):
    played, truth = counterpoint.piece(200, motifs=1)
    piece = vienna.write_midi(tmp_path / "a.mid", played)
    assert jaxaudio("repeats", piece, "--run", run, "--output", tmp_path / "a.csv") == 0
    found = pd.read_csv(tmp_path / "a.csv")
    assert abs(truth.start_s.to_numpy()[:, None] - found.start_s.to_numpy()).min(axis=1).max() < 1
    assert (
        jaxaudio("repeats", piece, "--run", run, "--shortest=8", "--output", tmp_path / "b.csv")
        == 0
    )
    assert pd.read_csv(tmp_path / "b.csv").empty


@pytest.mark.parametrize(
    "wave,message",
    [
        (np.zeros(80_000), "is silent"),
        (np.sin(np.arange(800.0)), "is too short"),
        (np.sin(np.arange(240_000) / 3), "is almost all one steady sound"),
    ],
)
def test_silence_a_short_clip_and_a_steady_tone_get_a_message(tmp_path, capsys, wave, message):
    soundfile.write(file := tmp_path / "a.wav", wave, 8000)
    for command in (["align", file, file], ["repeats", file]):
        assert jaxaudio(*command, "--output", tmp_path / "a.csv") == 2
        assert f"a.wav {message}" in capsys.readouterr().err
