import re
import shutil
import webbrowser
from pathlib import Path

import pandas as pd
import pytest
import soundfile
import waitress.server

import make
from jaxaudio import api
from jaxaudio.predict import searching
from tests.cli import test_detector
from tests.cli.commands import jaxaudio
from third_party import browser, guide

ROOT = Path(__file__).parents[2]
PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md"), ROOT / "third_party/README.md"]
BRIEF = ["--config.detector.scenes=96", "--config.detector.updates=100", "--config.num_seeds=1"]
SMALLEST = ["--config.num_seeds=1", "--config.data.num_folds=2", "--config.train.epochs=1"]
SMALLEST += ["--config.detector.ear="]  # test_recipes.py trains `default` with its detector.


def run(*words, options):
    assert jaxaudio(*words, *(options if words[0] in ("train", "study") else [])) == 0, words


def anchors(page):
    titles = re.findall(r"(?m)^#+ (.*)", page.read_text("utf-8"))
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


def links(page):
    found = re.findall(r'(?:\]\(|src=")(?!http)([^)"#]*)#?([^)"]*)', page.read_text("utf-8"))
    return [((page.parent / path).resolve() if path else page, anchor) for path, anchor in found]


def test_every_link_leads_somewhere_and_every_page_is_listed():
    for page in PAGES:
        for target, anchor in links(page):
            assert target.exists() and (not anchor or anchor in anchors(target)), (page, anchor)
    listed = {target for target, _ in links(ROOT / "README.md")}
    assert {*ROOT.glob("docs/**/*.md")} <= listed


def test_the_readmes_commands_are_tasks_or_those_of_the_guides():
    tested = [words for page in guide.GUIDES.iterdir() for words in guide.commands(page)]
    for words in guide.commands(ROOT / "README.md"):
        assert words[2] in make.TASKS if words[:2] == ["python", "make.py"] else words in tested


@pytest.mark.slow
def test_the_demo_and_the_guide_to_clips_run_as_written(tones, few_cells, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(make, "set_up", lambda: None)
    monkeypatch.setattr(make, "python", lambda _, module, *words: run(*words, options=SMALLEST))
    make.demo()
    shutil.copytree(tones, "my_clips")
    shutil.copytree(tones / "low", "sd_card")
    for _, *words in guide.commands(guide.GUIDES / "sorting-clips.md"):
        run(*words, options=SMALLEST)
    assert len(pd.read_csv("labels.csv")) == 10
    assert len(list(tmp_path.glob("runs/*/report.html"))) == 4


@pytest.mark.slow
@pytest.mark.learns
def test_the_guide_from_one_call_runs_as_written(tmp_path, monkeypatch):
    def review(server):
        """Confirms the best three, and rejects the worst."""
        rows = pd.read_csv("alike.csv").iloc[[0, 1, 2, -1]]
        rows.assign(verdict=["yes"] * 3 + ["no"]).to_csv("alike.verdicts.csv", index=False)
        server.close()

    monkeypatch.setattr(searching, "_EFFORT", searching._EFFORT.times(0.3))
    monkeypatch.setattr(waitress.server.BaseWSGIServer, "run", review)
    monkeypatch.setattr(webbrowser, "open", lambda url: None)
    monkeypatch.chdir(tmp_path)
    calls = test_detector.record(tmp_path / "sd_card/a.wav", seed=0, marked=None)
    wave, rate = soundfile.read("sd_card/a.wav")
    soundfile.write(
        "owl.wav", wave[int(calls.start_s[0] * rate) : int(calls.end_s[0] * rate)], rate
    )
    for _, *words in guide.commands(guide.GUIDES / "one-call.md"):
        run(*words, options=[*BRIEF, "--config.data.num_folds=2"])
    assert test_detector.f1(pd.read_csv("owls.csv"), calls[::2].assign(label="owl")) > 0.5


@pytest.mark.slow
@pytest.mark.learns
@pytest.mark.skipif(not browser.executable(), reason="There is no Chromium")
def test_the_guide_from_a_card_to_a_survey_counts_the_whales(real_data, tmp_path):
    guide.follow(real_data / "right-whale", tmp_path, lambda *words: run(*words, options=BRIEF))
    counts = pd.read_csv(tmp_path / "whale_survey/by_class.csv").iloc[0]
    assert 15 < counts.corrected < 33 and counts.confirmed > 7  # The card has 27 calls.
    assert api.load_run(tmp_path / "runs/whales2").classes == ["Eubalaena glacialis"]
