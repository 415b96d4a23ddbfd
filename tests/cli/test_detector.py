"""Detectors and search, judged on other recordings than they learned from."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest
import soundfile
from scipy import signal

from jaxaudio import api
from jaxaudio.detection import hearing, scoring
from jaxaudio.predict import searching
from tests.cli.commands import digests, jaxaudio
from third_party import detection_benchmark

pytestmark = [pytest.mark.slow, pytest.mark.learns]

RATE, SECONDS, CALL_S = 2000, 40, 0.8
SWEEPS = {"=<up>": (200, 350), "down": (700, 500)}
SMALL = ["num_seeds=1", "data.num_folds=2", "detector.scenes=96", "detector.updates=100"]
SMALL = [f"--config.{option}" for option in SMALL]


def call(rng, label, rate=RATE):
    hz = np.linspace(*SWEEPS[label], int(CALL_S * rate)) * rng.uniform(0.96, 1.04)
    return np.sin(2 * np.pi * hz.cumsum() / rate) * signal.windows.tukey(len(hz), 0.3)


def record(path, seed, rate=RATE, marked=slice(None)):
    """Twelve calls of two kinds in turn, at any level, in noise. Returns them all."""
    rng, calls = np.random.default_rng(seed), []
    wave = 0.03 * rng.standard_normal(SECONDS * rate) * np.sqrt(rate / RATE)
    for turn in range(12):
        start, label = 3.2 * turn + rng.uniform(0.5, 2.2), [*SWEEPS][turn % 2]
        wave[int(start * rate) :][: int(CALL_S * rate)] += rng.uniform(0.06, 0.4) * call(
            rng, label, rate
        )
        calls.append((start, start + CALL_S, label))
    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, wave, rate)
    if marked:
        path.with_suffix(".txt").write_text(
            "".join(f"{a:.3f}\t{b:.3f}\t{c}\n" for a, b, c in calls[marked])
        )
    return pd.DataFrame(calls, columns=["start_s", "end_s", "label"])


def f1(rows, calls):
    rows = rows.assign(stretch=0, label=rows.label.str.removeprefix("'"))
    found, _ = scoring.match(rows, calls.assign(stretch=0, unsure=False))
    return 2 * found.is_right.sum() / (len(rows) + len(calls))


def write_no_animals(folder):
    rng = np.random.default_rng(0)
    hiss = rng.standard_normal(20 * RATE)
    wind = signal.lfilter([1], [1, -0.98], hiss) * (1.2 + np.sin(np.arange(len(hiss)) / 900))
    folder.mkdir()
    for name, wave in {"silence": 0 * hiss, "hiss": hiss / 9, "wind": wind / 90}.items():
        soundfile.write(folder / f"{name}.wav", wave, RATE)
    return folder


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    home = tmp_path_factory.mktemp("marked")
    for seed in range(2):
        record(home / f"data/{seed}.wav", seed)
    assert jaxaudio("train", home / "data", *SMALL, "--workdir", home / "run") == 0
    return home / "run"


def test_events_have_their_own_times_and_bands_at_another_rate(run, tmp_path):
    calls = record(tmp_path / "a.wav", 7, 44_100)
    assert (
        jaxaudio(
            "predict", run, tmp_path / "a.wav", "--rows=events", "--output", tmp_path / "a.csv"
        )
        == 0
    )
    rows = pd.read_csv(tmp_path / "a.csv")
    assert f1(rows, calls) == 1
    np.testing.assert_allclose(rows[["start_s", "end_s"]], calls[["start_s", "end_s"]], atol=0.25)
    bands = [sorted(SWEEPS[label]) for label in calls.label]
    np.testing.assert_allclose(rows[["low_hz", "high_hz"]], bands, rtol=0.3)

    raven = "--rows=events", "--format=raven", "--output", tmp_path / "raven.txt"
    assert jaxaudio("predict", run, tmp_path / "a.wav", *raven) == 0
    assert pd.read_csv(tmp_path / "raven.txt", sep="\t")["Low Freq (Hz)"].tolist() == [*rows.low_hz]


def test_the_report_leads_with_events_and_evaluate_agrees_on_new_recordings(run, tmp_path, capsys):
    assert jaxaudio("report", run) == 0
    results, out = pd.read_csv(run / "results.csv"), capsys.readouterr().out
    assert out.splitlines()[2].startswith(f"Event precision: {results.event_precision.mean():.1f}")
    assert results.event_f1.min() > 0.85 and "Template matching" in out and "in part" not in out
    page = (run / "report.html").read_text("utf-8")
    assert "=&lt;up&gt;" in page and "<up>" not in page

    record(tmp_path / "new.wav", 8)
    for name in ("0.wav", "0.txt"):
        shutil.copy(run.parent / "data" / name, tmp_path)
    found = api.evaluate(api.load_run(run), tmp_path)
    assert found.events.marked["(all)"] == 12 and "0.wav. They are left out" in found.notes[-1]
    assert found.event_scores["f1"].mean > 0.9 and found.accuracy.mean > 0.85
    assert jaxaudio("saliency", run, tmp_path / "new.wav", "--output", tmp_path / "a.html") == 0
    assert jaxaudio("invariance", run) == 2 and "only a detector" in capsys.readouterr().err


def test_evaluate_counts_false_detections_when_only_a_silent_recording_is_new(run, tmp_path):
    for name in ("0.wav", "0.txt"):
        shutil.copy(run.parent / "data" / name, tmp_path)
    soundfile.write(
        tmp_path / "hiss.wav", np.random.default_rng(77).normal(0, 0.1, 20 * RATE), RATE
    )
    (tmp_path / "hiss.txt").touch()
    found = api.evaluate(api.load_run(run), tmp_path).events.loc["(all)"]
    assert (found.marked, found.false_per_hour) == (0, 0)


def test_another_threshold_or_kind_of_row_does_not_hear_the_audio_again(run, tmp_path, monkeypatch):
    record(tmp_path / "a.wav", 9)

    def predict(name, *options):
        assert (
            jaxaudio("predict", run, tmp_path / "a.wav", *options, "--output", tmp_path / name) == 0
        )
        return pd.read_csv(tmp_path / name)

    events = predict("a.csv", "--rows=events")
    fresh = api.predict(api.load_run(run), tmp_path / "a.wav")
    monkeypatch.delattr(hearing, "along")
    cut = events.score.median()
    assert (
        len(predict("b.csv", "--rows=events", f"--threshold={cut}")) == (events.score > cut).sum()
    )
    assert len(predict("c.csv", "--rows=events", "--gap=60")) == 2
    assert len(predict("d.csv", "--rows=events", "--precision=0.5")) >= len(events)
    np.testing.assert_allclose(predict("e.csv").score, fresh.score, atol=1e-6)


def test_a_run_is_not_trained_again_nor_replaced_by_one_with_another_background(run, tmp_path):
    before, command = digests(run, "*.s*"), ("train", run.parent / "data", *SMALL, "--workdir", run)
    record(tmp_path / "a.wav", 5, marked=None)
    assert jaxaudio(*command) == 0 and jaxaudio(*command, "--background", tmp_path) == 2
    assert digests(run, "*.s*") == before


def test_one_recording_that_is_marked_in_part_does_not_teach_its_calls_as_background(tmp_path):
    record(tmp_path / "data/a.wav", 0, marked=slice(4))
    assert jaxaudio("train", tmp_path / "data", *SMALL, "--workdir", tmp_path / "run") == 0
    model, calls = api.load_run(tmp_path / "run"), record(tmp_path / "new.wav", 1)
    assert model.run.thresholds.partly.all() and "time" in model.run.about["split_rule"]
    assert f1(api.predict(model, tmp_path / "new.wav", rows="events"), calls) > 0.85


def test_a_run_on_clips_alone_sorts_them_finds_them_and_names_nothing_in_noise(tmp_path, capsys):
    rng = np.random.default_rng(0)
    for label in SWEEPS:
        (tmp_path / label).mkdir()
        for number in range(6):
            wave = 0.3 * call(rng, label) + 0.01 * rng.standard_normal(int(CALL_S * RATE))
            soundfile.write(tmp_path / label / f"{number}.wav", wave, RATE)
    data, run = [tmp_path / label for label in SWEEPS], tmp_path / "run"
    assert jaxaudio("train", *data, *SMALL, "--config.train.epochs=2", "--workdir", run) == 0
    out, results = capsys.readouterr().out, pd.read_csv(run / "results.csv")
    assert out.index("Accuracy") < out.index("Event F1") and "this is a simulation" in out
    assert results.accuracy.min() > 0.8 and results.event_f1.notna().all()

    model, calls = api.load_run(run), record(tmp_path / "new/a.wav", 1)
    assert api.predict(model, data).label.tolist() == np.repeat([*SWEEPS], 6).tolist()
    assert f1(api.predict(model, tmp_path / "new/a.wav", rows="events"), calls) > 0.8
    quiet = write_no_animals(tmp_path / "quiet")
    assert {*api.predict(model, quiet).label} == {"background"}
    assert api.predict(model, quiet, rows="events").empty


def test_a_detector_names_nothing_in_silence_hiss_or_wind(run, tmp_path):
    rows = api.predict(api.load_run(run), write_no_animals(tmp_path / "quiet"))
    assert {*rows.label} == {"background"}


def test_search_ranks_the_calls_first_from_one_clip_and_hears_the_audio_only_once(
    tmp_path, monkeypatch, capsys
):
    monkeypatch.setattr(searching, "_EFFORT", searching._EFFORT.times(0.4))
    rng, calls = np.random.default_rng(0), record(tmp_path / "sd/a.wav", 3, marked=None)
    wave = 0.3 * call(rng, "down") + 0.02 * rng.standard_normal(int(CALL_S * RATE))
    soundfile.write(tmp_path / "down.wav", wave, RATE)
    (tmp_path / "sd/empty.wav").touch()
    command = "search", tmp_path / "down.wav", tmp_path / "sd", "--output"
    assert (
        jaxaudio(*command, tmp_path / "a.csv") == 1
        and "empty.wav is empty" in capsys.readouterr().err
    )
    rows = pd.read_csv(tmp_path / "a.csv")
    assert rows.score.is_monotonic_decreasing and f1(rows[:6], calls[calls.label == "down"]) == 1
    assert jaxaudio(*command, tmp_path / "a.csv") == 2
    survey = api.survey(tmp_path / "a.csv", thresholds=float(rows.score[5:7].mean()))
    assert survey.history[["hours", "detections"]].to_numpy().tolist() == [[SECONDS / 3600, 6]]
    assert "count as not recorded" in survey.notes[0]
    assert jaxaudio("survey", tmp_path / "a.csv", "--output", tmp_path / "out") == 2

    monkeypatch.delattr(hearing, "along")
    monkeypatch.setattr(searching, "MOST_ROWS", 3)
    assert jaxaudio(*command, tmp_path / "b.csv") == 1
    pd.testing.assert_frame_equal(pd.read_csv(tmp_path / "b.csv"), rows[:3])
    survey = "survey", tmp_path / "b.csv", "--threshold=0", "--output", tmp_path / "out"
    assert jaxaudio(*survey) == 2 and "only the best 3 events" in capsys.readouterr().err


def test_verdicts_train_a_detector_and_a_rejected_call_may_be_of_another_class(tmp_path):
    """Every call was also detected as the other class, and that was rejected."""
    calls = pd.concat(
        record(tmp_path / f"{seed}.wav", seed, marked=None).assign(path=f"{seed}.wav")
        for seed in range(2)
    )
    swapped = calls.label.map(dict(zip(SWEEPS, [*SWEEPS][::-1], strict=True)))
    is_confirmed = np.arange(len(calls)) % 6 < 2
    said = [calls[is_confirmed], calls.assign(label=swapped)[~is_confirmed]]
    said = pd.concat([said[0].assign(verdict="yes"), said[1].assign(verdict="no")])
    said.assign(score=0.5).to_csv(verdicts := tmp_path / "a.verdicts.csv", index=False)
    options = *SMALL, "--config.train.epochs=1", "--workdir", tmp_path / "run"
    assert jaxaudio("train", verdicts, *options) == 0
    model, new = api.load_run(tmp_path / "run"), record(tmp_path / "new/a.wav", 5)
    assert f1(api.predict(model, tmp_path / "new/a.wav", rows="events"), new) > 0.85


def test_owl_calls_that_were_cut_out_are_found_in_other_recordings(real_data, tmp_path):
    own = detection_benchmark.prepare(real_data / "boobook", tmp_path)
    options = *SMALL[:2], "--config.detector.scenes=200", "--config.detector.updates=120"
    assert jaxaudio("train", own / "cut", *options, "--workdir", tmp_path / "run") == 0
    assert (
        json.loads((tmp_path / "run/run.json").read_text())["detector"]["grid"]["sample_rate"]
        < 8000
    )
    assert api.evaluate(api.load_run(tmp_path / "run"), own / "test").event_scores["f1"].mean > 0.6


def test_a_class_that_is_like_noise_is_not_heard_in_hiss(real_data, tmp_path):
    clips = pd.read_csv(real_data / "esc50-animals/clips.csv").query(
        "label in ('insects', 'sheep')"
    )
    clips = clips.assign(path=[real_data / "esc50-animals" / path for path in clips.path])
    clips[::3][["path", "label"]].to_csv(tmp_path / "clips.csv", index=False)
    options = *SMALL, "--config.train.epochs=1", "--config.data.sample_rate=4000"
    assert jaxaudio("train", tmp_path / "clips.csv", *options, "--workdir", tmp_path / "run") == 0
    rows = api.predict(api.load_run(tmp_path / "run"), write_no_animals(tmp_path / "quiet"))
    assert {*rows.label} == {"background"}


@pytest.mark.parametrize(
    "options,message",
    [
        (["--config=quick", "--background", "."], "--background is for a detector"),
        (["--background", "absent"], "absent does not exist"),
        (["--config.detector.ear=ear99"], "There is no ear"),
        (["--config.frontend.low_hz=5000"], "low_hz is 5000"),
    ],
)
def test_a_slip_is_refused_before_a_folder_is_made(run, options, message, tmp_path, capsys):
    assert jaxaudio("train", run.parent / "data", *options, "--workdir", tmp_path / "run") == 2
    assert message in capsys.readouterr().err and not (tmp_path / "run").exists()
