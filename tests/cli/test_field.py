"""From annotated recordings to detections, as a user runs it."""

import errno
import json
import os
import re
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import safetensors.numpy
import soundfile
from scipy.special import log_softmax, softmax
from sklearn.metrics import average_precision_score

from jaxaudio import api, parallel
from jaxaudio.data import sources
from jaxaudio.storage import detections
from tests.cli.commands import digests, jaxaudio

pytestmark = pytest.mark.slow

RATE, PITCHES = 8000, {"=<é>": 2500, "007": 600}
CALLS = [("=<é>", 0.5, 0.9), ("007", 1.5, 1.9), ("=<é>", 2.5, 2.9), ("007", 2.5, 2.9)]


def record(path, seed, rate=RATE):
    """Four seconds with each class alone, and then both at once."""
    t = np.arange(4 * rate) / rate
    wave = 0.02 * np.random.default_rng(seed).standard_normal(len(t))
    for label, start, end in CALLS:
        wave += 0.3 * np.sin(2 * np.pi * PITCHES[label] * t) * (start <= t) * (t < end)
    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, wave, rate)
    path.with_suffix(".txt").write_text("".join(f"{a}\t{b}\t{c}\n" for c, a, b in CALLS), "utf-8")
    return path


@pytest.fixture(scope="module")
def marked(tmp_path_factory):
    folder = tmp_path_factory.mktemp("marked")
    for seed in range(2):
        record(folder / f"{seed}.wav", seed)
    return folder


@pytest.fixture(scope="module")
def run(tmp_path_factory, marked):
    workdir = tmp_path_factory.mktemp("run")
    small = [
        "--config=scratch",
        "--config.num_seeds=1",
        "--config.model.depth=2",
        "--config.train.epochs=100",
    ]
    assert jaxaudio("train", marked, *small, "--workdir", workdir) == 0
    return workdir


@pytest.fixture
def card(tmp_path):
    record(tmp_path / "sd/day/20240506_235958.WAV", 7, 16_000)
    return tmp_path / "sd"


def assert_finds_the_calls(rows):
    found = sorted(zip(rows.label, rows.start_s, rows.end_s, strict=True))
    assert [label for label, *_ in found] == [label for label, *_ in sorted(CALLS)]
    np.testing.assert_allclose([f[1:] for f in found], [c[1:] for c in sorted(CALLS)], atol=0.16)


@pytest.mark.learns
def test_overlapping_calls_are_scored_by_average_precision_beside_baselines(run, capsys):
    assert jaxaudio("report", run) == 0
    out, data = capsys.readouterr().out, pd.read_csv(run / "data.csv", dtype=str)
    scores = safetensors.numpy.load_file(run / "scores.safetensors")
    tested = pd.read_csv(run / "predictions.csv")["clip"]
    truth = np.array([[name in label for name in sorted(PITCHES)] for label in data.label[tested]])
    logits = [scores[key] for key in sorted(scores)]
    truths = np.split(truth, np.cumsum([len(own) for own in logits])[:-1])
    want = np.mean([*map(average_precision_score, truths, logits)])
    assert want > 0.9 and f"Mean average precision: {want:.3f}" in out
    baseline = pd.read_csv(run / "baselines.csv", dtype=str)
    accuracy = (baseline.predicted == data.label[baseline["clip"].astype(int)].to_numpy()).mean()
    assert f"classical classifier: {accuracy:.3f}" in out and "commonest class: 0." in out


@pytest.mark.learns
def test_a_batch_has_clock_times_skips_bad_files_and_resumes(run, card, tmp_path, capsys):
    (card / "empty.wav").touch()
    output = tmp_path / "found.csv"
    command = "predict", run, card, "--rows=events", "--output", output
    assert jaxaudio(*command) == 1
    assert "empty.wav,True,is empty" in (tmp_path / "found.problems.csv").read_text().replace(
        '"', ""
    )
    rows = pd.read_csv(output, dtype={"label": str})
    assert_finds_the_calls(rows.assign(label=rows.label.str.removeprefix("'")))
    assert (
        pd.to_datetime(rows.time) - pd.Timestamp("2024-05-06 23:59:58")
    ).dt.total_seconds().tolist() == pytest.approx(rows.start_s.tolist())
    page = (tmp_path / "found.review.html").read_text("utf-8")
    assert page.count("<audio") == 4 and "=&lt;é&gt;" in page and "<é>" not in page

    (stored,) = tmp_path.glob("found.csv.parts/rows/*")
    before = stored.stat().st_mtime_ns
    soundfile.write(card / "empty.wav", np.zeros((3, 2)), 44_100)
    assert jaxaudio(*command) == 0 and stored.stat().st_mtime_ns == before
    assert not (tmp_path / "found.problems.csv").exists()

    assert jaxaudio(*command, "--hop=1") == 2 and "hop_s was None" in capsys.readouterr().err
    output.write_text("my checked table")
    assert jaxaudio(*command) == 2 and output.read_text() == "my checked table"


@pytest.mark.learns
def test_raven_output_can_be_trained_on_once_its_rows_are_confirmed(run, card):
    next(card.rglob("*.txt")).unlink()
    table = card / "found.txt"
    assert jaxaudio("predict", run, card, "--rows=events", "--format=raven", "--output", table) == 0
    header, *rows = table.read_text("utf-8").splitlines()
    table.write_text("\n".join([f"{header}\tVerdict", *(f"{row}\tyes" for row in rows)]), "utf-8")
    clips = sources.find(card).clips
    assert_finds_the_calls(clips.assign(label=clips.sounds).explode("label"))


def test_a_full_disk_keeps_what_was_finished_and_leaves_nothing_half_written(
    run, card, tmp_path, monkeypatch, capsys
):
    record(card / "later.wav", 8)
    command, calls = ("predict", run, card, "--output", tmp_path / "out/a.csv"), iter(range(99))

    def fsync(_):
        if next(calls) >= 3:  # The batch's options, and the first recording's rows and entry.
            raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", fsync)
        patch.setattr(parallel, "each", map)  # So that the disk fills at a known moment.
        patch.setattr(detections, "_SYNC_S", 0)
        assert jaxaudio(*command) == 2 and "No space" in capsys.readouterr().err
    left = sorted(f.suffix for f in digests(tmp_path / "out") if f.name != ".lock")
    assert left == ["", ".json", ".jsonl"]
    assert jaxaudio(*command) == 0
    want = api.predict(api.load_run(run), card)
    np.testing.assert_allclose(pd.read_csv(tmp_path / "out/a.csv").score, want.score, atol=1e-6)


@pytest.mark.learns
def test_evaluation_leaves_out_audio_that_the_run_was_trained_on(run, marked, card, capsys):
    soundfile.write(card / "renamed.flac", *soundfile.read(marked / "0.wav", dtype="int16"))
    shutil.copy(marked / "0.txt", card / "renamed.txt")
    assert jaxaudio("evaluate", run, card) == 0
    out = capsys.readouterr().out
    assert "such as renamed.flac. They are left out" in out
    assert re.search(r"\(all\) +4 +4 +1.000 +1.000", out)


@pytest.mark.learns
def test_saliency_lies_on_the_band_of_the_class_that_is_asked_about(run, card, tmp_path):
    model, file = api.load_run(run), next(card.rglob("*.WAV"))
    for label, hz in PITCHES.items():
        assert api.saliency(model, file, 2.5, label).mean().idxmax() == pytest.approx(hz, rel=0.25)
    assert jaxaudio("saliency", run, file, "--start=1.5", "--output", tmp_path / "a.html") == 0
    (score,) = re.findall(r"007 scores (\d\.\d+)", (tmp_path / "a.html").read_text("utf-8"))
    assert float(score) > model.thresholds["007"]


def test_a_version_1_run_predicts_what_its_weights_give_by_hand(tmp_path):
    (stored,) = Path(__file__).parents[1].glob("stored/v1/cells/*/*")
    wave = np.random.default_rng(0).uniform(-1, 1, (3, 100)).astype("f")
    soundfile.write(tmp_path / "a.wav", np.append(wave, 0), RATE, "FLOAT")
    assert jaxaudio("predict", stored, tmp_path / "a.wav", "--output", tmp_path / "a.csv") == 0

    def forward(file):
        w, x = safetensors.numpy.load_file(file), wave[..., None]
        for block, pool in enumerate([1, 4, 4]):
            taps = np.lib.stride_tricks.sliding_window_view(x, 3, axis=1)
            x = (
                np.einsum("btik,kio->bto", taps, w[f"block{block}/kernel"])
                + w[f"block{block}/bias"]
            )
            x = np.maximum(x[:, : x.shape[1] // pool * pool].reshape(3, -1, pool, 2).max(2), 0)
        x = np.maximum(x.reshape(3, -1) @ w["hidden/kernel"] + w["hidden/bias"], 0)
        return log_softmax(x @ w["logits/kernel"] + w["logits/bias"], axis=1)

    want = softmax(np.mean([*map(forward, stored.glob("weights/*"))], axis=0), axis=1)
    rows = pd.read_csv(tmp_path / "a.csv")
    assert list(rows) == ["path", "start_s", "end_s", "label", "score"]
    assert rows.end_s.tolist() == [0.0125, 0.025, 0.0375]
    assert rows.label.tolist() == np.array(["<low>", "high"])[want.argmax(1)].tolist()
    np.testing.assert_allclose(rows.score, want.max(1), atol=1e-5)


def test_inspect_finds_each_kind_of_problem(tmp_path, write_tones, capsys):
    data = write_tones(tmp_path / "data")
    for file in data.glob("high/*"):
        soundfile.write(file, soundfile.read(file)[0] / 2, 16_000, "FLOAT")
    for file in data.glob("low/*"):
        soundfile.write(file, soundfile.read(file)[0] / 2, RATE)
    shutil.copy(data / "low/0.wav", data / "high/copy.wav")
    (data / "low/text.wav").write_text("no")
    (data / "low/cut.wav").write_bytes((data / "low/1.wav").read_bytes()[:999])
    soundfile.write(data / "low/quiet.wav", np.zeros(99), RATE)
    soundfile.write(data / "low/loud.wav", np.sin(np.arange(99.0)).round(), RATE)
    assert jaxaudio("inspect", data, "--json", "--output", tmp_path / "a.html") == 0
    found = json.loads(capsys.readouterr().out)
    assert (found["clips"], found["classes"]) == (25, {"high": 11, "low": 14})
    expected = [
        "text.wav is damaged",
        "cut.wav is cut off",
        "quiet.wav is silent",
        "loud.wav is clipped",
    ]
    expected += [
        "high/copy.wav, under two labels",
        *[f"a {what} that gives" for what in ("sample rate", "recorder") * 2],
    ]
    said = [f"{row['path']} {row['problem']}" for row in found["problems"]]
    assert len(said) == len(expected) and all(
        any(part in line for line in said) for part in expected
    )
    assert (tmp_path / "a.html").read_text().count("<audio") == 6


@pytest.mark.learns
def test_the_tutorial_runs(tmp_path, monkeypatch):
    text = (Path(__file__).parents[2] / "docs/guides/notebook.md").read_text("utf-8")
    monkeypatch.chdir(tmp_path)
    names = {}
    exec("\n".join(re.findall(r"(?s)```python\n(.*?)```", text)), names)
    assert names["model"].run.results.accuracy.mean() > 0.3  # Guessing scores 0.17.
    assert len(names["vectors"]) == len(names["rows"]) and "trained on" in names["scores"].notes[-1]
