"""Whatever happens to a stored file, opening its folder gives one message that names it."""

import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest

from jaxaudio.storage import checkpoints
from tests.cli.commands import jaxaudio

STORED = Path(__file__).parents[1] / "stored"


def zeroed(content):
    third = len(content) // 3
    return content[:third] + bytes(third) + content[2 * third :]


DAMAGE = {
    "cut": lambda content: content[: len(content) // 2],
    "cut at a line": lambda content: content[: content.rfind(b"\n", 0, len(content) // 2) + 1],
    "zeroed": zeroed,
    "emptied": lambda content: b"",
}


def refusal(run, capsys):
    assert jaxaudio("report", run) == 2
    (line,) = capsys.readouterr().err.splitlines()
    return line


@pytest.mark.parametrize("version", ["v1-default", "v2-default"])
@pytest.mark.parametrize("how", DAMAGE)
def test_each_file_of_a_run(tmp_path, capsys, version, how):
    run = shutil.copytree(STORED / version, tmp_path / "run")
    stored = [path for path in run.rglob("*.*") if path.stat().st_size > 16]
    assert len(stored) >= 10
    for path in stored:
        content = path.read_bytes()
        path.write_bytes(DAMAGE[how](content))
        assert path.name in refusal(run, capsys)
        path.write_bytes(content)


@pytest.mark.parametrize("version", ["v1-default", "v2-default"])
@pytest.mark.parametrize(
    "name,old,new",
    [
        ("results.csv", ",", ";"),
        ("predictions.csv", r"(?m)^(0,1,low/\d.wav,low),low", r"\1,high"),
        ("run.json", '"folds"', '"olds"'),
        ("run.json", '"sample_rate": 44100', '"sample_rate": "8 kHz"'),
        ("data.csv", ",low,", ",owl,"),
    ],
)
def test_an_edit(tmp_path, capsys, version, name, old, new):
    run = shutil.copytree(STORED / version, tmp_path / "run")
    text, count = re.subn(old, new, (run / name).read_text())
    (run / name).write_text(text)
    assert count and f"{name} is missing, damaged" in refusal(run, capsys)


def test_swapped_weights_and_lost_checksums(tmp_path, capsys):
    run = shutil.copytree(STORED / "v2-default", tmp_path / "run")
    first, second = sorted((run / "weights").iterdir())
    shutil.copy(first, second)
    assert second.name in refusal(run, capsys)
    (run / "checksums.json").unlink()
    assert "checksums.json" in refusal(run, capsys)


@pytest.mark.parametrize("version", ["v1", "v2"])
@pytest.mark.parametrize("key", ["tables", "question", "figures"])
def test_a_studys_findings(tmp_path, capsys, version, key):
    study = shutil.copytree(STORED / version, tmp_path / "study")
    (path,) = study.glob("studies/*")
    path.write_text(json.dumps({k: v for k, v in json.loads(path.read_text()).items() if k != key}))
    assert path.name in refusal(study, capsys)


@pytest.mark.parametrize("how", DAMAGE)
def test_a_damaged_checkpoint_counts_as_none(tmp_path, how):
    checkpoints.write(path := tmp_path / "a", {"w": np.arange(999.0), "seconds": 2.5})
    assert checkpoints.read(path)["w"][-1] == 998
    path.write_bytes(DAMAGE[how](path.read_bytes()))
    assert checkpoints.read(path) is None
