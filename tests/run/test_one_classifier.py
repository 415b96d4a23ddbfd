"""What a run reports is what its stored classifier answers, by whichever command."""

import numpy as np
import pandas as pd
import pytest
import soundfile
from sklearn.metrics import f1_score

from jaxaudio import api
from jaxaudio.run import config, job, judging
from jaxaudio.studies import Cell, Study

RATE, PITCHES = 8000, {"high": 2500, "low": 600}
# Too small and too brief to be always right, so that the rule matters.
TINY = {
    "num_seeds": 1,
    "ear.file": "",
    "detector.ear": "",
    "data.num_folds": 3,
    "data.clip_seconds": 0.1,
    "model": {"name": "linear", "dropout": 0.0},
    "augment.online": "",
    "train.optimizer": "adam",
    "train.epochs": 4,
}


def write(path, seconds, calls, seed):
    t = np.arange(round(seconds * RATE)) / RATE
    wave = 0.2 * np.random.default_rng(seed).standard_normal(len(t))
    for label, start, end in calls:
        wave += 0.04 * np.sin(2 * np.pi * PITCHES[label] * t) * (start <= t) * (t < end)
    soundfile.write(path, wave, RATE, "FLOAT")


def write_clips(folder, labels):
    """Every fourth clip is long enough for three pieces."""
    rows = [(f"{n}.wav", labels[n % len(labels)]) for n in range(60)]
    for n, (name, label) in enumerate(rows):
        calls = [(sound, 0, 1) for sound in PITCHES if sound in label]
        write(folder / name, 0.1 if n % 4 else 0.3, calls, n)
    table = pd.DataFrame(rows, columns=["path", "label"])
    table.to_csv(folder / "clips.csv", index=False)
    return table


def write_recordings(folder):
    calls = [("high", 0.5, 1.0), ("low", 1.5, 2.0)]
    for n in range(6):
        write(folder / f"{n}.wav", 2.5, calls, n)
        (folder / f"{n}.txt").write_text("".join(f"{a}\t{b}\t{name}\n" for name, a, b in calls))


KINDS = {
    "one label": lambda folder: write_clips(folder, ["high", "low", "noise"]),
    "several labels": lambda folder: write_clips(folder, ["high", "low", "high,low"]),
    "windows": write_recordings,
}


@pytest.mark.parametrize("kind", KINDS)
def test_results_are_what_the_stored_classifier_answers_on_the_same_clips(kind, tmp_path):
    (data := tmp_path / "data").mkdir()
    KINDS[kind](data)
    own = {
        "several labels": {"ear.file": "ear1"},
        "windows": {"data.hop_seconds": 0.1, "data.smoothing_seconds": (0.35,)},
    }
    api.train(data, tmp_path / "run", overrides=TINY | own.get(kind, {}))
    model = api.load_run(tmp_path / "run", networks=1)
    reported = model.run.predictions.query("fold == '1'")

    evaluated = api.evaluate(model, data).predictions.iloc[reported["clip"]]
    assert evaluated.predicted.tolist() == reported.predicted.tolist()
    accuracy = (evaluated.label == evaluated.predicted).mean()
    assert accuracy == pytest.approx(model.run.results.accuracy[0])

    rows = "detections" if kind == "several labels" else "windows"
    for path, own in reported.groupby("path"):
        found = api.predict(model, data / path, rows=rows)
        if kind == "several labels":
            assert (", ".join(sorted({*found.label})) or "background") == own.predicted.item()
        elif len(found) == len(own):  # A long clip's pieces are united only in a run's results.
            assert found.label.tolist() == own.predicted.tolist()
            is_class = (found.label != "background").to_numpy()
            np.testing.assert_allclose(found.score[is_class], own.confidence[is_class], atol=1e-3)
        else:
            assert kind == "one label" and len(found) == 3


def test_a_networks_rule_uses_neither_its_test_clips_nor_those_that_thinning_left_out(tmp_path):
    write_clips(tmp_path, ["high", "low"])
    overrides = TINY | {"data.train_fraction": 0.5, "data.validation_fraction": 0.2}
    ready = job.prepare(config.load("default", overrides), api.load_data(tmp_path))
    first, owners = ready.folds[0], ready.examples.owners
    logits = np.random.default_rng(0).standard_normal((len(owners), 2)) + ready.truth[owners]
    logits = logits[:, None]

    def rule(logits):
        sides = [
            [logits[ready.examples.of(s)] for s in (f.test, f.validation)] for f in ready.folds
        ]
        history = np.zeros((1, 3, 2))
        outcomes = [judging.Outcome(0, n, history, *own, None, 0.0) for n, own in enumerate(sides)]
        judged = judging.judge_all(ready, outcomes)[0]
        return [
            judged.calibration.scales[0],
            *judged.calibration.biases,
            *judged.decision.thresholds,
        ]

    is_its_own = np.isin(owners, [*first.train, *first.validation])[:, None, None]
    assert rule(np.where(is_its_own, logits, -logits)) == rule(logits) != rule(-logits)


def test_with_a_split_column_evaluate_scores_the_test_clips_and_no_rule_saw_them(tmp_path):
    table = write_clips(tmp_path, ["high", "low"])
    table.assign(split=["train"] * 40 + ["test"] * 20).to_csv(tmp_path / "clips.csv", index=False)
    model = api.train(tmp_path / "clips.csv", tmp_path / "run", overrides=TINY)
    found = api.evaluate(model, tmp_path / "clips.csv")
    assert {*found.predictions.path[found.predictions.counted]} == {*table.path[40:]}
    assert found.accuracy.mean == pytest.approx(model.run.results.accuracy.item())
    assert "not calibrated" in model.caveats()[0]


def test_a_study_scores_several_labels_by_class_and_chooses_by_the_stored_rule(tmp_path):
    (data := tmp_path / "data").mkdir()
    write_clips(data, ["high", "low", "high,low"])
    found, _ = api.study(Study("?", [Cell("only")]), data, tmp_path / "study", "default", TINY)
    (run,) = tmp_path.glob("study/cells/*/seeds*")
    model = api.load_run(run, networks=1)

    def macro_f1(rows):
        pair = (
            [[name in own for name in PITCHES] for own in c] for c in (rows.label, rows.predicted)
        )
        return f1_score(*pair, average="macro")

    want = np.mean([macro_f1(rows) for _, rows in model.run.predictions.groupby("fold")])
    assert found.arms.macro_f1.item() == pytest.approx(want)
    checked = api.evaluate(model, data).predictions.iloc[model.run.clips("1", "validation")]
    assert found.results.validation[0] == pytest.approx((checked.label == checked.predicted).mean())
