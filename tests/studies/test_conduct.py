"""A study from its cells to its winner."""

import shlex

import numpy as np
import pandas as pd
import pytest
import soundfile

from jaxaudio import api
from jaxaudio.run import config, job
from jaxaudio.studies import Cell, Study, catalogue, cells
from jaxaudio.train import program
from tests.cli.commands import jaxaudio

pytestmark = pytest.mark.slow

SMALL = {"num_seeds": 1, "data.num_folds": 2, "train.epochs": 4, "model.depth": 2}
RATES = """
from jaxaudio.studies import Cell, Study

def get_study(setting):
    return Study("Which rate?", [Cell(f"{r}", {"train.learning_rate": r}) for r in (0.0, 0.003)])
"""


@pytest.fixture(scope="module")
def tones(tmp_path_factory, write_tones):
    return write_tones(tmp_path_factory.mktemp("it's here"), clips=12)


def test_cells_that_differ_in_numbers_compile_once_and_train_as_alone(tones, tmp_path, monkeypatch):
    built, build = [], program.build
    monkeypatch.setattr(program, "build", lambda *args: built.append(1) or build(*args))
    changes = [
        {"train.learning_rate": 0.001},
        {"train.learning_rate": 0.004, "train.label_smoothing": 0.2},
        {"augment.snr.amounts": (0.0, 3.0), "augment.probability": 0.9},
    ]
    study = Study("Which numbers?", [Cell(str(n), own) for n, own in enumerate(changes)])
    base = SMALL | {"augment.online": "snr", "data.validation_fraction": 0.2}
    found, winner = api.study(study, tones, tmp_path / "study", overrides=base)
    assert len(built) == 1 and winner.train.epochs == 4

    def losses(run):
        return pd.read_csv(run / "history.csv").loss.to_numpy()

    together = [losses(tmp_path / f"study/cells/{key}/seeds0-0") for key in found.cells.cell]
    assert len({own[-1] for own in together}) == 3
    api.train(tones, tmp_path / "alone", "thesis_raw", base | changes[2])
    np.testing.assert_allclose(together[2], losses(tmp_path / "alone"), rtol=1e-4)


@pytest.mark.learns
def test_the_printed_command_trains_the_winner_for_predict(tones, tmp_path, capsys):
    (tmp_path / "rates.py").write_text(RATES)
    options = [f"--config.{key}={value}" for key, value in (SMALL | {"train.epochs": 60}).items()]
    assert (
        jaxaudio("study", tmp_path / "rates.py", tones, *options, "--workdir", tmp_path / "s") == 0
    )
    name, *words = shlex.split(capsys.readouterr().out.splitlines()[-1])
    assert name == "jaxaudio" and jaxaudio(*words) == 0
    model = api.load_run(tmp_path / "s/rates_winner")
    assert model.config.train.learning_rate == 0.003
    assert api.predict(model, tones / "low").label.eq("low").mean() > 0.9


def test_the_printed_command_says_where_the_winners_own_code_is(tones, tmp_path, capsys):
    own = "def same(key, wave, **_):\n    return wave\n"
    changes = '{"augment.same": {"function": same, "amounts": (1,)}, "augment.online": "same"}'
    (tmp_path / "with_code.py").write_text(
        own + RATES.replace('{"train.learning_rate": r}', changes)
    )
    options = [f"--config.{key}={value}" for key, value in SMALL.items()]
    assert (
        jaxaudio("study", tmp_path / "with_code.py", tones, *options, "--workdir", tmp_path / "s")
        == 0
    )
    assert shlex.split(capsys.readouterr().out.splitlines()[-1])[0] == f"PYTHONPATH={tmp_path}"
    winner = config.load(str(tmp_path / "s/studies/with_code_winner.py"))
    assert winner.augment.same.function == "with_code:same"


@pytest.fixture(scope="module")
def marked(tmp_path_factory):
    """Twelve recordings of unequal length, each with a few marked calls."""
    folder, rng = tmp_path_factory.mktemp("marked"), np.random.default_rng(0)
    for i in range(12):
        seconds = int(rng.integers(4, 12))
        soundfile.write(folder / f"{i}.wav", rng.normal(0, 0.1, 8000 * seconds), 8000)
        starts = rng.choice(seconds - 1, rng.integers(1, 4), replace=False)
        rows = [f"{start}.2\t{start + 0.2 + rng.uniform(0.1, 0.7):.2f}\tcall\n" for start in starts]
        (folder / f"{i}.txt").write_text("".join(rows))
    return api.load_data(folder)


def planned(study, data, **overrides):
    return catalogue.plan(study, data, size="laptop", recipe="thesis_raw", overrides=overrides)


def test_all_cells_hold_out_the_same_recordings(marked):
    lengths = [Cell(f"{s}", {"data.clip_seconds": s}) for s in (0.3, 0.6, 1.5)]
    plan = planned(Study("How long?", lengths), marked, **{"data.by_overlap": True})

    def sides(ready):
        return [[{*ready.clips.path.iloc[side]} for side in fold[1:]] for fold in ready.folds]

    assert all(sides(cells.prepare(plan, cell)) == sides(plan.base) for cell in lengths)
    alone = [job.prepare(config.change(plan.base.config, cell.changes), marked) for cell in lengths]
    assert any(sides(own) != sides(plan.base) for own in alone)  # So this is no accident.


@pytest.fixture(scope="module")
def long_clips(tmp_path_factory, write_tones):
    return api.load_data(write_tones(tmp_path_factory.mktemp("long"), clips=5, samples=320_000))


def test_a_recipe_in_a_study_follows_the_data_as_it_would_alone(long_clips):
    plan = planned(lambda setting: Study("?", [Cell("a", setting.recipe("default"))]), long_clips)
    inside = cells.prepare(plan, plan.study.cells[0])
    alone = job.prepare(config.load("default"), long_clips)
    assert (plan.base.config.data.clip_seconds, inside.config.data.clip_seconds) == (40, 5)
    for section in ("frontend", "model", "augment"):
        assert inside.config[section].to_dict() == alone.config[section].to_dict()


def test_a_batch_is_capped_by_pieces_and_not_by_clips(long_clips):
    assert job.prepare(config.load("default"), long_clips).lesson.batch_size == 32
