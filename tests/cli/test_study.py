"""A user's own study, with their own augmentation, from outside the package."""

import shutil
import time

import pandas as pd
import pytest

from tests.cli.commands import digests, jaxaudio, process, timeless

pytestmark = pytest.mark.slow

STUDY = """
from jaxaudio.studies import Cell, Figure, Study

def get_study(setting):
    gain = {"function": "my_gain:gain", "amounts": (0.5, 2)}
    cells = [
        Cell("<b>plain</b> $鳥$", {"model.depth": 1}),
        Cell("broken", {"model.depth": 2, "model.filters": (3,)}),
        Cell("=gain", {"model.depth": 2, "augment.gain": gain, "augment.online": "gain"}),
    ]
    figures = [Figure(kind, kind, "model.depth") for kind in ("lines", "scatter", "boxes")]
    return Study("Does gain help?", cells, figures, budget_seconds=[1e-9, 1e9])
"""
GAIN = """
import jax

def gain(key, wave, *, low, high, sample_rate):
    return wave * jax.random.uniform(key, minval=low, maxval=high)
"""


@pytest.fixture(scope="module")
def args(tmp_path_factory, write_tones):
    home = tmp_path_factory.mktemp("home")
    (home / "mine.py").write_text(STUDY, "utf-8")
    (home / "my_gain.py").write_text(GAIN)
    tones = write_tones(home / "tones", noise=3)
    return "study", home / "mine.py", "--config.data.num_folds=2", tones


@pytest.fixture(scope="module")
def finished(tmp_path_factory, args):
    workdir = tmp_path_factory.mktemp("study")
    assert jaxaudio(*args, "--workdir", workdir) == 1  # For the broken cell.
    return workdir


def test_a_failing_cell_is_reported_and_the_others_count(finished, capsys):
    cells = pd.read_csv(finished / "cells.csv")
    assert cells.accuracy.notna().tolist() == [True, False, True]
    assert len(pd.read_csv(finished / "results.csv")) == 2 * 2 * 2
    assert jaxaudio("report", finished) == 0
    assert "1 of 3 cells failed and are left out. The first, broken" in capsys.readouterr().out


def test_names_stay_text(finished):
    html = (finished / "report.html").read_text("utf-8")
    assert "&lt;b&gt;plain&lt;/b&gt; $鳥$" in html and "<b>plain" not in html
    assert "'=gain" in pd.read_csv(finished / "arms.csv").arm.tolist()


def test_killed_mid_cell_and_restarted_it_gives_the_same_tables(finished, args, tmp_path):
    running = process(*args, "--workdir", tmp_path)
    while running.poll() is None and len(list(tmp_path.glob("cells/*/*/run.json"))) < 2:
        time.sleep(0.01)
    while running.poll() is None and not list(tmp_path.glob("cells/*/*/progress/seed*")):
        time.sleep(0.001)
    running.kill()
    running.communicate()
    assert len(list(tmp_path.glob("cells/*/*/results.csv"))) == 1
    assert jaxaudio(*args, "--workdir", tmp_path) == 1
    assert timeless(tmp_path) == timeless(finished)


def test_more_seeds_add_only_the_new_work(finished, args, tmp_path, capsys):
    workdir = shutil.copytree(finished, tmp_path / "more")
    assert jaxaudio(*args, "--workdir", workdir, "--dry-run") == 0
    out = capsys.readouterr().out
    assert (out.count("(reused)"), out.count("will fail"), "0:00:00 (h" in out) == (2, 1, True)
    assert jaxaudio(*args, "--workdir", workdir, "--config.num_seeds=3") == 1
    assert digests(finished / "cells").items() < digests(workdir / "cells").items()
    assert sorted(path.name for path in workdir.glob("cells/*/seeds*")) == [
        *["seeds0-1"] * 2,
        *["seeds2-2"] * 2,
    ]
    assert pd.read_csv(workdir / "results.csv").seed.value_counts().tolist() == [4, 4, 4]


def test_an_edited_augmentation_is_not_mistaken_for_the_old_one(finished, args, capsys):
    module = args[1].with_name("my_gain.py")
    module.write_text(GAIN.replace("wave * ", "-wave * "))
    before = digests(finished)
    jaxaudio(*args, "--workdir", finished, "--dry-run")
    module.write_text(GAIN)
    out = capsys.readouterr().out
    assert (out.count("(reused)"), out.count("(to train)"), "0:00:00 (h" in out) == (1, 1, False)
    assert digests(finished) == before


def test_other_data_another_config_or_a_run_is_refused(finished, args, tmp_path, write_tones):
    before = digests(finished)
    assert jaxaudio(*args, "--workdir", finished, "--config.train.epochs=3") == 2
    assert jaxaudio(*args[:2], write_tones(tmp_path), "--workdir", finished) == 2
    assert jaxaudio("train", args[3], "--workdir", finished) == 2
    assert digests(finished) == before


RACE = """
from jaxaudio.studies import Cell, Claim, Study

def get_study(setting):
    rates = {"=<b>learns": 0.02, "stuck": 1e-9}
    cells = [Cell(arm, {"model.depth": 2, "train.learning_rate": r}) for arm, r in rates.items()]
    return Study("Does learning help?", cells, claims=[Claim("It helps", *rates)])
"""


@pytest.mark.learns
def test_several_sets_are_raced_and_pooled(tmp_path, write_tones, capsys):
    (tmp_path / "race.py").write_text(RACE)
    sets = [write_tones(tmp_path / f"{n}/tones", noise=n / 10) for n in (1, 2)]
    workdir, command = tmp_path / "pooled", ["study", tmp_path / "race.py"]
    options = ["--config.data.num_folds=3", "--config.num_seeds=3", "--drop-losers"]
    assert jaxaudio(*command, sets[0], *options, sets[1], "--workdir", workdir) == 0
    out = capsys.readouterr().out
    assert "(pooled over tones, tones (2))" in out and out.count("got no more: stuck") == 2
    each = [pd.read_csv(path) for path in workdir.glob("sets/*/arms.csv")]
    assert [own.seeds.tolist() for own in each] == [[3, 2]] * 2
    assert pd.read_csv(workdir / "claims.csv").effect[0] == pytest.approx(0.5, abs=0.2)
    html = (workdir / "report.html").read_text("utf-8")
    assert "forest plot" in html and "<b>learns" not in html

    before = digests(workdir)
    assert jaxaudio("report", workdir) == 0 and "It helps" in capsys.readouterr().out
    assert jaxaudio(*command, sets[0], sets[0], *options, "--workdir", workdir) == 2
    assert "count it twice" in capsys.readouterr().err
    assert jaxaudio(*command, sets[0], *options, "--workdir", workdir) == 2
    assert digests(workdir) == before
