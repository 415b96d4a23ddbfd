"""The package's layers, as docs/reference/architecture.md lists them."""

import ast
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
ANYWHERE = {"errors", "extras", "parallel", "progress", "slurm", "configs", "experiments"}


def layers():
    table = (ROOT / "docs/reference/architecture.md").read_text("utf-8").split("| Beside it")[0]
    rows = re.findall(r"(?m)^\| (`.*?) \|", table)
    return {name: n for n, row in enumerate(rows) for name in re.findall(r"`(\w+)", row)}


def imported(part):
    home = ROOT / "jaxaudio" / part
    for file in [*home.rglob("*.py")] or [home.with_suffix(".py")]:
        for node in ast.walk(ast.parse(file.read_bytes())):
            if isinstance(node, ast.Import | ast.ImportFrom):
                for alias in node.names:
                    name = f"{getattr(node, 'module', '')}.{alias.name}".strip(".")
                    yield from re.findall(r"^jaxaudio\.(\w+)", name)


def test_every_part_is_listed():
    parts = {
        path.relative_to(ROOT).parts[1].removesuffix(".py")
        for path in (ROOT / "jaxaudio").rglob("[a-z]*.py")
    }
    assert parts - ANYWHERE == {*layers()}


@pytest.mark.parametrize("part", layers())
def test_a_part_imports_only_from_its_own_row_and_those_above(part):
    row = layers()
    assert not {other for other in {*imported(part)} - ANYWHERE if row[other] > row[part]}


def test_predict_starts_without_the_libraries_that_are_slowest_to_import():
    script = "import sys, jaxaudio.cli.predict; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"sklearn", "scipy.signal", "scipy.stats", "librosa"} & {*loaded}


def test_training_knows_nothing_of_audio_files_or_configs():
    assert {*imported("train")} <= {"train", "errors", "parallel"}
