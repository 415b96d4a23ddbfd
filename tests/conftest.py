import os
from pathlib import Path

import jax
import pytest

jax.config.update("jax_num_cpu_devices", 2)


@pytest.fixture(scope="session")
def real_data():
    """The folder of real data sets that JAXAUDIO_TEST_DATA names (docs/development.md)."""
    folder = os.environ.get("JAXAUDIO_TEST_DATA")
    if not folder:
        pytest.skip("JAXAUDIO_TEST_DATA is not set")
    return Path(folder).resolve()
