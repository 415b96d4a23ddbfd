"""Runs the examples in docs/reference/library.md, and keeps its tables in step with the exports."""

import pkgutil
import re
from pathlib import Path

import jax
import numpy as np
import pytest

from jaxaudio import dsp, kernels

PAGE = (Path(__file__).parents[1] / "docs/reference/library.md").read_text("utf-8")
FRONT_END, TRAINING, FORWARD_MODE = re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL)


def run(example):
    names = {"__name__": __name__}
    exec(example, names)
    return names


@pytest.mark.parametrize("package", [dsp, kernels], ids=lambda package: package.__name__)
def test_the_table_lists_exactly_the_exports(package):
    table = PAGE.split(f"| From `{package.__name__}` |")[1].split("\n\n")[0]
    first_cells = " ".join(row.split("|")[1] for row in table.splitlines()[1:])
    assert sorted(re.findall(r"`(\w+)`", first_cells)) == sorted(package.__all__)
    assert all(hasattr(package, name) for name in package.__all__)


@pytest.mark.parametrize("package", [dsp, kernels], ids=lambda package: package.__name__)
def test_no_export_hides_a_submodule(package):
    submodules = {module.name for module in pkgutil.iter_modules(package.__path__)}
    assert not submodules & set(package.__all__)


def test_the_front_end_moves_each_tone_to_the_band_of_its_own_shift():
    names = run(FRONT_END)
    features, shifts = np.asarray(names["features"]), np.asarray(names["shifts"])
    assert features.shape == (8, 32, 40)
    centres_hz = dsp.mel_edges(40, 0.0, 4000.0)[1:-1]
    nearest = np.abs(centres_hz - 1000 * 2 ** (shifts[:, None] / 12)).argmin(axis=1)
    loudest = features[:, 16].argmax(axis=1)
    assert np.abs(loudest - nearest).max() <= 1  # A tone may lie midway between two centres.
    assert np.ptp(loudest) >= 3


@pytest.mark.learns
def test_the_training_loop_learns_the_tones():
    names = run(TRAINING)
    logits = jax.jit(names["network"].apply)(names["params"], names["waves"])
    np.testing.assert_array_equal(logits.argmax(axis=1), names["labels"])
    assert names["loss"] < 0.1  # Chance is 0.69.


def test_the_tangent_along_the_input_is_the_output():
    names = run(FORWARD_MODE)
    assert np.asarray(names["y"]).max() > 1
    np.testing.assert_allclose(names["dy"], names["y"], rtol=0, atol=1e-4)
