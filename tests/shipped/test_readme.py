import re
import shlex
import shutil
import subprocess
import webbrowser
from pathlib import Path

import pandas as pd
import pytest
import waitress.server

from jaxaudio.predict import searching
from tests.cli.commands import jaxaudio

ROOT = Path(__file__).parents[2]
SMALLEST = ["--config.num_seeds=1", "--config.data.num_folds=2", "--config.train.epochs=1"]
SMALLEST += ["--config.detector.ear="]  # test_recipes.py trains `default` with its detector.


def commands():
    """The arguments of each `jaxaudio` in the README's code blocks, or in what `make` would run."""
    blocks = re.findall(r"(?s)```\n(.*?)```", (ROOT / "README.md").read_text("utf-8"))
    for line in "".join(blocks).splitlines():
        words = shlex.split(line, comments=True)
        if words[0] == "make":
            plan = subprocess.check_output([*words, "--dry-run"], cwd=ROOT, text=True)
            yield from map(shlex.split, re.findall(r"bin/jaxaudio (.*)", plan))
        else:
            assert words[0] == "jaxaudio"
            yield words[1:]


@pytest.mark.slow
def test_the_readmes_commands_run_in_order_as_written(tones, few_cells, tmp_path, monkeypatch):
    monkeypatch.setattr(searching, "_EFFORT", searching._EFFORT.times(0.1))
    monkeypatch.setattr(waitress.server.BaseWSGIServer, "run", lambda server: server.close())
    monkeypatch.setattr(webbrowser, "open", lambda url: None)
    monkeypatch.chdir(tmp_path)
    shutil.copytree(tones, "my_clips")
    shutil.copytree(tones / "low", "sd_card")
    found = list(commands())
    assert len(found) >= 5
    for words in found:
        assert jaxaudio(*words, *(SMALLEST if words[0] in ("train", "study") else [])) == 0, words
    assert len(pd.read_csv("detections.csv")) == 10
    assert pd.read_csv("survey/history.csv").detections.sum() > 0
    assert len(list(tmp_path.glob("runs/*/report.html"))) == 4
