"""Whatever ships must run. These tests take their lists from the package and the README."""

import pytest


@pytest.fixture(scope="session")
def tones(tmp_path_factory, write_tones):
    return write_tones(tmp_path_factory.mktemp("tones"), samples=2000)
