import pytest

from jaxaudio.data import dataset, sources
from jaxaudio.errors import UserError
from jaxaudio.run import config, networks, plan
from jaxaudio.studies import Setting, catalogue, cells


@pytest.fixture(scope="module")
def corpus(tmp_path_factory, write_tones):
    return dataset.Corpus(sources.find(write_tones(tmp_path_factory.mktemp("tones"), clips=25)))


def planned(name, corpus, **overrides):
    return catalogue.plan(name, corpus, size="laptop", recipe="thesis_raw", overrides=overrides)


def full(name, rate=48_000, seconds=1.0):
    base = config.load("thesis_raw", {"data.sample_rate": rate, "data.clip_seconds": seconds})
    return base, catalogue.find(name)(Setting(base, full=True))


def test_claims_only_keeps_the_claimed_arms_with_the_cells_that_they_had(corpus):
    def narrowed(name):
        options = dict(size="laptop", recipe="thesis_raw", overrides={}, claims_only=True)
        return catalogue.plan(name, corpus, **options).study.cells

    every = planned("sample_size", corpus).study.cells
    assert narrowed("sample_size") == [own for own in every if own.arm != "1/4 of the clips"]
    with pytest.raises(UserError, match="makes no claims"):
        narrowed("random_filters")


@pytest.mark.slow
def test_all_fit_the_data_and_budgets_needs_no_cell_of_its_own(corpus):
    keys = {}
    for name in catalogue.built_in():
        study = planned(name, corpus)
        own = [cell for cell in study.study.cells if not cell.arm.startswith("Pretrained")]
        if name not in ("budgets", "augmentation", "pool_size", "raw_vs_mel"):
            own = own[:1] + own[-1:]  # Each takes up to a second.
        keys[name] = {cells.key(cells.prepare(study, cell)) for cell in own}  # No download.
    assert len(keys) == 18
    assert keys["budgets"] <= keys["augmentation"] | keys["pool_size"] | keys["raw_vs_mel"]


@pytest.mark.parametrize(
    "rate,seconds,pool,depth", [(48_000, 1.0, 8, 14), (32_000, 15.0, 8, 8), (48_000, 5.0, 16, 10)]
)
def test_the_full_grid_has_the_thesis_best_networks_and_none_too_large(rate, seconds, pool, depth):
    base, study = full("pool_size", rate, seconds)
    assert {"model.pool": pool, "model.depth": depth} in [cell.changes for cell in study.cells]
    shallowest = networks.classifier(config.change(base, study.cells[0].changes), 10)
    assert networks.measure(shallowest, (int(rate * seconds), 1)).weights < plan.MAX_PARAMS


def test_the_full_schedules_are_the_thesis():
    filters = {
        cell.arm: cell.changes["model.filters"] for cell in full("filter_schedules")[1].cells
    }
    assert filters["step_10"] == (5, 15, 25, 35, 45, 55, 65)
    assert filters["pow_2"] == (2, 4, 8, 16, 32, 64, 128)


def test_each_augmentation_has_a_control_with_as_many_updates(corpus):
    study, seen = planned("augmentation", corpus), {True: set(), False: set()}
    for cell in study.study.cells:
        job = cells.prepare(study, cell)
        seen[bool(job.copies)].add((1 + len(job.copies)) * job.lesson.epochs)
    assert seen == {True: {60, 90, 150}, False: {30, 60, 90, 150}}


@pytest.mark.parametrize(
    "result,message",
    [
        ("None", "must return a Study"),
        ("Study('?', [])", "no cells"),
        ("Study('?', [Cell('a', {'num_seeds': 3})])", "a cell changes num_seeds"),
        ("Study('?', [Cell('a')], [Figure('lines', 't', 'depth')])", "the column 'depth'"),
    ],
)
def test_mistakes_in_a_study_file_are_named_before_training(corpus, tmp_path, result, message):
    file = tmp_path / "mine.py"
    file.write_text(f"from jaxaudio.studies import *\ndef get_study(setting): return {result}")
    with pytest.raises(UserError, match=rf"mine\.py.*{message}"):
        planned(str(file), corpus)
