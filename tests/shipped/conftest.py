"""Whatever ships must run. These tests take their lists from the package and the README."""

import dataclasses
import os

import pytest

from jaxaudio.studies import catalogue, cells


@pytest.fixture(scope="session")
def tones(tmp_path_factory, write_tones):
    return write_tones(tmp_path_factory.mktemp("tones"), samples=2000)


@pytest.fixture
def few_cells(monkeypatch):
    """Each cell takes seconds to compile. So all are built and checked, but only two train."""
    plan_whole = catalogue.plan

    def plan(*args, **options):
        whole = plan_whole(*args, **options)
        every = whole.study.cells
        kept = sorted({0, len(every) - 1})
        for place in {*range(len(every))} - {*kept}:
            cells.prepare(whole, every[place])
        study = dataclasses.replace(whole.study, cells=[every[place] for place in kept])
        return dataclasses.replace(whole, study=study)

    if not os.environ.get("JAXAUDIO_ALL_CELLS"):
        monkeypatch.setattr(catalogue, "plan", plan)
