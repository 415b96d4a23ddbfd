"""Folders that earlier releases wrote must open whole."""

import json
import re
import shutil
from pathlib import Path

import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
import soundfile
from scipy.special import log_softmax

from jaxaudio import api
from jaxaudio.predict import stream, upgrade
from jaxaudio.run import config, job, training
from jaxaudio.run.config import restore
from jaxaudio.storage import claims, files
from jaxaudio.studies import cells
from jaxaudio.train.loop import State
from tests.cli.commands import digests, jaxaudio
from tests.cli.test_detector import record

STORED = Path(__file__).parents[1] / "stored"


@pytest.fixture
def study(tmp_path):
    return shutil.copytree(STORED / "v1", tmp_path / "study")


def test_a_version_1_study_opens(study, capsys):
    before = digests(study)
    assert jaxaudio("report", study) == 0
    arm = pd.read_csv(study / "arms.csv").iloc[0]
    assert f"“{arm.arm}” scored {arm.accuracy:.3f}" in capsys.readouterr().out
    assert (study / "report.html").read_text("utf-8").count("data:image/svg") == 2
    assert before.items() < digests(study).items()


def test_a_version_1_run_opens_as_one_self_contained_page(study):
    (run,) = study.glob("cells/*/*")
    assert jaxaudio("report", run) == 0
    html, rows = (run / "report.html").read_text("utf-8"), pd.read_csv(run / "predictions.csv")
    assert f"Accuracy<b>{(rows.label == rows.predicted).mean():.3f}</b>" in html
    wrong = rows.path[rows.label != rows.predicted].nunique()
    assert html.count("<audio") == wrong > 0
    assert set(re.findall(r'(?:src|href)="(\w*)', html)) == {"data"}
    assert "&lt;low&gt;" in html and "<low>" not in html


def test_a_seed_that_diverged_on_one_fold_is_left_out_and_named(study, capsys):
    (run,) = study.glob("cells/*/*")
    results, rows = pd.read_csv(run / "results.csv"), pd.read_csv(run / "predictions.csv")
    results.loc[0, ["accuracy", "macro_f1"]] = None
    results.to_csv(run / "results.csv", index=False)
    rows.query("seed > 0 or fold > 1").to_csv(run / "predictions.csv", index=False)
    assert jaxaudio("report", run) == 0
    out, kept = capsys.readouterr().out, rows[rows.seed == 1]
    assert "1 of 4 networks diverged (seed 0 on fold 1)" in out and "Seeds: 1," in out
    assert f"Accuracy: {(kept.label == kept.predicted).mean():.3f}" in out


@pytest.mark.parametrize(
    "name,content,message",
    [
        ("run.json", json.dumps({"format_version": 99}), "run.json was written by a newer"),
        ("run.json", "{", "run.json is missing, damaged"),
        ("history.csv", "", "history.csv is missing, damaged"),
    ],
)
def test_a_folder_that_cannot_be_read_says_why(study, capsys, name, content, message):
    (run,) = study.glob("cells/*/*")
    (run / name).write_text(content)
    assert jaxaudio("report", run) == 2
    assert message in capsys.readouterr().err


def test_a_version_1_cell_is_found_under_todays_config(study):
    (run,) = study.glob("cells/*/*")
    stored = json.loads((run / "run.json").read_text())
    recipe = restore(stored["config"])
    claims.check_config(run, config.completed(stored["config"]), config.as_stored(recipe))
    ready = object.__new__(job.Job)  # The clips are not stored, and a key does not need them.
    vars(ready).update(config=recipe, fingerprint=stored["fingerprint"])
    assert cells.folder(ready, study) == run.parent


def test_a_checkpoint_without_validation_logits_resumes(tmp_path):
    fresh = State(
        jnp.int32(0), {"w": jnp.zeros(2)}, {}, (), jnp.zeros((9, 3, 2)), *jnp.zeros((2, 4, 2))
    )
    arrays = {"0/epoch": np.int32(7), "0/params/w": [1.0, 2.0], "1": 3.5}
    arrays |= {"0/history": fresh.history, "0/test_logits": fresh.test_logits}
    files.write_arrays(tmp_path / "old", arrays)
    state, seconds = training._restore(tmp_path / "old", fresh)
    assert (state.epoch, state.params["w"].tolist(), seconds) == (7, [1, 2], 3.5)


@pytest.mark.parametrize("name", ["v1-default", "v2-default"])
def test_a_stored_default_run_still_gives_its_own_held_out_logits(name, tmp_path, write_tones):
    """Any change to the front end or the network would change what stored weights mean."""
    model = api.load_run(STORED / name, networks=1)
    tones, tested = write_tones(tmp_path), model.run.data.path[model.run.clips("1", "test")]
    waves = np.stack([stream.window(model, tones / path, 0.0) for path in tested])
    ((scale,),), (biases,) = model.weights.calibration
    want = scale * log_softmax(model.run.scores[0, 0], 1) + biases
    np.testing.assert_allclose(model.logits(waves), want, atol=2e-3 * max(scale, 1))


@pytest.mark.parametrize("name", ["v3-default", "v4-default"])
def test_a_stored_run_with_the_ear_still_gives_its_own_held_out_logits(name, tmp_path, write_tones):
    model = api.load_run(STORED / name, networks=1)
    tones, tested = write_tones(tmp_path), model.run.data.path[model.run.clips("1", "test")]
    waves = np.stack([stream.window(model, tones / path, 0.0) for path in tested])
    np.testing.assert_allclose(model.logits(waves), model.run.scores[0, 0], atol=5e-3)
    assert "these scores are too high" in api.evaluate(model, tones).notes[-1]


@pytest.mark.parametrize("name", ["v2", "v2-default", "v3", "v3-default", "v4", "v4-default"])
def test_a_later_folder_opens(name, tmp_path, capsys):
    folder = shutil.copytree(STORED / name, tmp_path / name)
    assert jaxaudio("report", folder) == 0
    assert f"{pd.read_csv(folder / 'results.csv').accuracy.mean():.3f}" in capsys.readouterr().out


@pytest.mark.parametrize("version", ["v1", "v2", "v3"])
def test_a_stored_table_of_detections_keeps_its_rows_when_a_card_is_added(
    version, tmp_path, write_tones
):
    table = shutil.copytree(STORED / f"{version}-batch", tmp_path / "batch") / "found.csv"
    before, card = pd.read_csv(table), write_tones(tmp_path / "card", clips=1)
    for _ in range(2):
        assert jaxaudio("predict", STORED / "v1-default", card, "--output", table) == 0
        after = pd.read_csv(table)
        assert len(after) == len(before) + 2 == 8
        pd.testing.assert_frame_equal(after[: len(before)], before)


def test_a_stored_detector_still_finds_its_events_and_its_table_takes_another_card(
    tmp_path, capsys
):
    run = shutil.copytree(STORED / "v4-detector", tmp_path / "run")
    table = shutil.copytree(STORED / "v4-batch", tmp_path / "batch") / "found.csv"
    assert jaxaudio("report", run) == 0 and "Event F1: 1.000" in capsys.readouterr().out
    before = pd.read_csv(table)
    record(tmp_path / "card/again.wav", 7, marked=None)
    assert jaxaudio("predict", run, tmp_path / "card", "--rows=events", "--output", table) == 0
    kept, again = (pd.read_csv(table)[rows] for rows in (slice(12), slice(12, None)))
    pd.testing.assert_frame_equal(kept, before)
    for column, most in {"start_s": 0.05, "end_s": 0.05, "score": 2e-3, "high_hz": 3}.items():
        np.testing.assert_allclose(again[column], before[column], atol=most)


def test_a_stored_study_of_two_sets_is_pooled_again(tmp_path, capsys):
    workdir = shutil.copytree(STORED / "v4-pooled", tmp_path / "pooled")
    assert jaxaudio("report", workdir) == 0 and "got no more: stuck" in capsys.readouterr().out
    each = [pd.read_csv(path).difference.item() for path in workdir.glob("sets/*/claims.csv")]
    pooled = pd.read_csv(workdir / "claims.csv").effect.item()
    assert len(each) == 2 and pooled == pytest.approx(np.mean(each), abs=1e-6)


def test_a_version_1_table_does_not_get_twice_the_recordings_that_it_has(
    tmp_path, write_tones, monkeypatch
):
    monkeypatch.chdir(shutil.copytree(STORED / "v1-batch", tmp_path / "batch"))
    first = write_tones(Path("sd"), ["day"], clips=1).joinpath("day/0.wav").rename("sd/a.wav")
    stored = min(Path("found.csv.parts").glob("*.rows"))
    stored.rename(stored.with_stem(upgrade._key(first)))  # As if 0.3.0 had heard this very file.
    assert jaxaudio("predict", STORED / "v1-default", "sd", "--output", "found.csv") == 0
    counts = pd.read_csv("found.csv").path.value_counts().to_dict()
    assert counts == {"sd/20240506_235958.wav": 3, str(first): 1}


def test_a_version_1_recording_that_has_moved_is_known_by_its_rows(tmp_path, write_tones):
    table = shutil.copytree(STORED / "v1-batch", tmp_path / "batch") / "found.csv"
    wave, rate = soundfile.read(write_tones(tmp_path / "tones") / "low/0.wav")
    soundfile.write(tmp_path / "a.wav", np.tile(wave, 3), rate)
    assert jaxaudio("predict", STORED / "v1-default", tmp_path / "a.wav", "--output", table) == 0
    assert pd.read_csv(table).path.tolist()[3:] == [str(tmp_path / "a.wav")] * 3


def test_stored_verdicts_give_the_survey_that_they_gave():
    survey = api.survey(STORED / "v4-search/found.csv", thresholds=0.01)
    counts = survey.by_class.set_index("label")[["detections", "confirmed", "sampled", "low"]]
    assert counts.T.to_dict("list") == {"=<up>": [1, 1, 0, 1], "down": [11, 8, 9, 8]}
    assert survey.history.detections.tolist() == [1, 1, 0, 4, 0, 6] and not survey.notes
