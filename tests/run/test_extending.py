"""What docs/reference/extending.md promises a researcher, from a file and from a notebook."""

import functools
import os
import re
from pathlib import Path

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pandas as pd
import pytest
from scipy.special import log_softmax
from tensorboardX.proto.event_pb2 import Event

from jaxaudio import api
from jaxaudio.configs import thesis_raw
from jaxaudio.errors import UserError
from jaxaudio.run import config, job, networks, optimizers, own_code
from jaxaudio.storage import runs
from tests.cli.commands import jaxaudio, process

pytestmark = pytest.mark.slow

MANUAL = (Path(__file__).parents[2] / "docs/reference/extending.md").read_text("utf-8")
SMALL = {"ear.file": "", "num_seeds": 1, "data.num_folds": 2, "train.epochs": 3}


class Normed(nn.Module):
    num_classes: int

    @nn.compact
    def __call__(self, x, train):
        x = nn.BatchNorm(use_running_average=not train, momentum=0.0, name="norm")(jnp.abs(x))
        return nn.Dense(self.num_classes)(x.mean(axis=1))


class Forgetful(nn.Module):
    num_classes: int

    @nn.compact
    def __call__(self, x):
        return nn.Dense(self.num_classes)(nn.BatchNorm(use_running_average=False)(x).mean(axis=1))


@pytest.fixture(scope="module")
def tones(tmp_path_factory, write_tones):
    return api.load_data(write_tones(tmp_path_factory.mktemp("tones"), clips=8))


def scalars(file):
    """Reads TensorBoard's records: a length, a checksum, an event, and a checksum."""
    data = file.read_bytes()
    while data:
        size = int.from_bytes(data[:8], "little")
        event, data = Event.FromString(data[12 : 12 + size]), data[16 + size :]
        yield from ((own.tag, event.step, own.simple_value) for own in event.summary.value)


@pytest.mark.learns
def test_the_manuals_file_trains_logs_and_predicts_in_another_process(tones, tmp_path, monkeypatch):
    (tmp_path / "manuals_own.py").write_text(re.findall(r"(?s)```python\n(.*?)```", MANUAL)[0])
    run, options = tmp_path / "run", [f"--config.{k}={v}" for k, v in SMALL.items()]
    options += ["--config.train.epochs=60", "--config", tmp_path / "manuals_own.py"]
    assert jaxaudio("train", tones.source, *options, "--workdir", run) == 0
    history = pd.read_csv(run / "history.csv").query("fold == 1 and side == 'train'")
    (events,) = (run / "tensorboard/seed0-fold1").iterdir()
    logged = [value for tag, _, value in scalars(events) if tag == "loss/train"]
    np.testing.assert_allclose(logged, history.loss, rtol=1e-5)

    monkeypatch.setenv("PYTHONPATH", f"{tmp_path}{os.pathsep}{os.environ.get('PYTHONPATH', '')}")
    assert process("predict", run, tones.source / "low", "--output", tmp_path / "a.csv").wait() == 0
    assert set(pd.read_csv(tmp_path / "a.csv").label) == {"low"}


def test_objects_from_a_notebook_are_the_ones_that_train(tones, tmp_path):
    told, recipe = [], thesis_raw.get_config()
    recipe.model = {"name": Normed}
    recipe.train.loss = lambda logits, targets: logits[:, 0]  # Its gradient on that bias is 1.
    recipe.train.optimizer = functools.partial(optax.sgd, momentum=None)
    recipe.train.schedule = optax.linear_schedule(0.3, 0.0, 3)
    recipe.train.callbacks = [lambda network, state: told.append((network.fold, int(state.epoch)))]
    model = api.train(tones, tmp_path, recipe, SMALL)
    variables = runs.read_weights(tmp_path, 0, 0)
    np.testing.assert_allclose(variables["params"]["Dense_0"]["bias"], [-0.6, 0], atol=1e-6)
    assert {(0, 3), (1, 3)} <= {*told}

    # The statistics are those of the fold's training clips, and of no others.
    waves, _ = tones.decode(sample_rate=8000, samples=800)
    mean = np.abs(waves[model.run.clips("1", "train")]).mean()
    np.testing.assert_allclose(variables["batch_stats"]["norm"]["mean"], [mean], rtol=1e-5)
    tested = waves[model.run.clips("1", "test")][..., None]
    logits = Normed(2).apply(variables, tested, train=False)
    rule = model.run.decisions.query("fold == '1'")
    want = rule.scale.to_numpy() * log_softmax(logits, axis=1) + rule.bias.to_numpy()
    np.testing.assert_allclose(model.run.scores[0, 0], want, rtol=1e-4, atol=1e-4)

    recipe.train.callbacks = ""
    api.train(tones, tmp_path, recipe, SMALL)  # It is the same run.
    recipe.train.loss = lambda logits, targets: logits[:, 1]
    with pytest.raises(UserError, match="loss was"):
        api.train(tones, tmp_path, recipe, SMALL)


@pytest.mark.parametrize(
    "changes,message",
    [
        ({"model": {"name": Forgetful}}, "updates its statistics even when it predicts"),
        ({"train.loss": lambda logits, targets: logits.mean()}, "one number for the whole batch"),
        ({"train.loss": "nowhere:loss"}, "Cannot build config.train.loss"),
        ({"train.optimizer": "adamm"}, "Cannot build config.train.optimizer"),
        ({"train.optimizer": lambda rate: rate}, "Cannot use config.train.optimizer"),
        ({"train.optimizer": optax.sgd(1.0), "train.schedule": abs}, "cannot reach it"),
    ],
)
def test_a_part_that_does_not_fit_is_refused_before_training(tones, changes, message):
    with pytest.raises(UserError, match=message):
        job.prepare(config.load("thesis_raw", changes), tones)


@pytest.mark.parametrize("given", ["sgd", optax.sgd, optax.sgd(0.25)])
def test_an_optimiser_may_be_a_name_a_function_or_made(given):
    made = optimizers.maker(config.load("thesis_raw", {"train.optimizer": given}), steps=9)(0.25)
    assert made.update(jnp.ones(()), made.init(jnp.ones(())))[0] == -0.25


def test_muon_leaves_the_last_layer_to_adam_whatever_its_name():
    model, x = nn.Sequential([nn.Dense(40), nn.Dense(40), nn.Dense(5)]), jnp.ones((1, 40))
    params = model.init(jax.random.PRNGKey(0), x)["params"]
    muon = optimizers.muon(1.0, networks.measure(model, (40,)).last_layer)
    updates, _ = muon.update(params, muon.init(params), params)
    sizes = {name: np.abs(own["kernel"]) for name, own in updates.items()}
    # Adam's first step has one size for all weights, and an orthogonalised step has not.
    assert np.ptp(np.quantile(sizes["layers_2"], [0.1, 0.9])) < 1e-3 < sizes["layers_1"].std()


@pytest.mark.parametrize("rank", [3, 40])
def test_muon_takes_the_steps_of_optaxs(rank):
    rng = np.random.default_rng(0)
    shapes = {"tall": (3, 200, 24), "wide": (40, 90), "first": (3, 16), "last": (64, 5)}

    def draw():  # A low rank leaves singular values that are only rounding.
        return {
            name: {
                "kernel": jnp.asarray(
                    rng.normal(size=(*s[:-1], rank)) @ rng.normal(size=(rank, s[-1]))
                )
            }
            for name, s in shapes.items()
        }

    numbers = optax.contrib.MuonDimensionNumbers
    axes = {"tall": numbers((0, 1), 2), "wide": numbers(0, 1), "first": None, "last": None}
    theirs = optax.contrib.muon(
        1.0,
        beta=0.9,
        weight_decay=0.01,
        adam_learning_rate=0.15,
        muon_weight_dimension_numbers={name: {"kernel": own} for name, own in axes.items()},
    )
    params, gradients, steps = draw(), [draw(), draw(), draw()], []
    for own in (optimizers.muon(1.0, ("last",)), theirs):
        state, update = own.init(params), jax.jit(own.update)
        steps.append([])
        for gradient in gradients:
            step, state = update(gradient, state, params)
            steps[-1] += jax.tree.leaves(step)
    for got, want in zip(*steps, strict=True):
        np.testing.assert_allclose(got, want, rtol=0, atol=2e-3 * np.abs(want).max())


def test_every_name_that_a_stored_config_would_import_needs_trust():
    named = {"train.loss": "a:loss", "train.optimizer": "b:made", "train.schedule": "c:rate"}
    stored = config.as_stored(config.load("default", named))
    stored["train"]["callbacks"] = "e:callback"
    stored["model"]["option"] = "@d:x"
    restored = config.restore(stored)
    assert own_code.names(restored) == ["a:loss", "b:made", "c:rate", "d:x"]
    assert not restored.train.callbacks
