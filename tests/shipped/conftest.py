"""Whatever ships must run. These tests take their lists from the package and the README."""

import jax
import pytest


@pytest.fixture(autouse=True)
def quick_compiling():
    """The networks here take a few steps each, so optimising them would only cost time."""
    jax.config.update("jax_disable_most_optimizations", True)
    yield
    jax.config.update("jax_disable_most_optimizations", False)


@pytest.fixture(scope="session")
def tones(tmp_path_factory, write_tones):
    return write_tones(tmp_path_factory.mktemp("tones"), samples=2000)
