import os
import tempfile
from pathlib import Path

import huggingface_hub
import jax
import numpy as np
import pytest
import soundfile

from tests import stand_ins

jax.config.update("jax_num_cpu_devices", 2)
jax.config.update("jax_default_matmul_precision", "highest")  # A GPU's default has fewer bits.
# Not the user's own cache, but one that lasts, since compiling is most of the tests' time.
os.environ.setdefault("JAXAUDIO_CACHE", str(Path(__file__).parents[1] / ".pytest_cache/jaxaudio"))
os.environ["XDG_CONFIG_HOME"] = tempfile.mkdtemp()  # Where the code that a user trusts is noted.

if os.name == "nt":  # Slurm and the benchmarks are for Unix.
    collect_ignore = ["test_slurm.py", "third_party"]

# To show that a test of learning does not rest on a lucky seed (docs/reference/development.md).
if shift := int(os.environ.get("JAXAUDIO_TEST_SEED", 0)):
    jax.random.PRNGKey = lambda seed, make=jax.random.PRNGKey: make(seed + 1000 * shift)


@pytest.fixture(autouse=True)
def quick_compiling(request, monkeypatch):
    """Most programs here run so briefly that optimising them would only cost time.

    The commands' tests, and those that learn something, run them as users do.
    """
    if request.path.parent.name != "cli" and not request.node.get_closest_marker("learns"):
        monkeypatch.setenv("JAX_DISABLE_MOST_OPTIMIZATIONS", "1")  # For other processes.
        jax.config.update("jax_disable_most_optimizations", True)
    yield
    jax.config.update("jax_disable_most_optimizations", False)


@pytest.fixture(scope="session")
def real_data():
    """The folder of real data sets that JAXAUDIO_TEST_DATA names.

    See docs/reference/development.md.
    """
    folder = os.environ.get("JAXAUDIO_TEST_DATA")
    if not folder:
        pytest.skip("JAXAUDIO_TEST_DATA is not set")
    return Path(folder).resolve()


@pytest.fixture(scope="session")
def write_tones():
    """Writes class folders of noisy tones, one pitch to a class, that a small network can learn."""

    def write(folder, labels=("high", "low"), clips=10, noise=0.1, samples=800):
        rng, t = np.random.default_rng(0), np.arange(samples) / 8000
        for k, label in enumerate(labels):
            (folder / label).mkdir(parents=True)
            for i in range(clips):
                tone = np.sin(2 * np.pi * 3000 / (1 + 2 * k) * t + rng.uniform(0, 7))
                wave = tone + noise * rng.standard_normal(len(t))
                soundfile.write(folder / label / f"{i}.wav", wave / np.abs(wave).max(), 8000)
        return folder

    return write


@pytest.fixture
def hub(tmp_path_factory, monkeypatch):
    """Stands in for Hugging Face, with a tiny network that takes what Perch does."""
    file = tmp_path_factory.getbasetemp() / "hub/snapshots" / ("a" * 40) / "perch_v2.onnx"
    stand_ins.write_onnx(file, 160_000)
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", lambda *_, **__: str(file))
