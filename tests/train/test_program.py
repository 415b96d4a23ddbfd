"""Many replicas in one program. These run on a GPU if there is one, and else stand in for it."""

import dataclasses
import functools
import re

import jax
import numpy as np
import pytest

from jaxaudio.data.splits import Fold
from jaxaudio.errors import UserError
from jaxaudio.models import ConvNet
from jaxaudio.run import optimizers, plan, training
from jaxaudio.run.learning import Clips, Lesson
from jaxaudio.train import devices, loop, program

pytestmark = pytest.mark.slow

RNG = np.random.default_rng(0)
LABELS = np.arange(48, dtype=np.int32) % 2
# Noise, louder in the second class.
WAVES = (RNG.standard_normal((48, 600, 1)) * (0.1 + LABELS)[:, None, None]).astype(np.float32)
FOLDS = [Fold("1", np.arange(32), np.arange(0), np.arange(32, 48))]
MODEL = ConvNet(2, depth=2, form="matmul")
LESSON = Lesson(MODEL, optimizers.adam, 30, 16, 16, np.eye(2, dtype="f"))


def replica(seed):
    return plan.replica(seed, 0, {"train.learning_rate": np.array(3e-3, "f")}, FOLDS)


@pytest.fixture
def accelerator(monkeypatch):
    monkeypatch.setattr(devices, "on_cpu", lambda: False)


def build(count, lesson=LESSON):
    return training.compile_to_fit(lesson, replica(0), Clips(WAVES, LABELS), count)


def train(compiled, seeds, epochs=1):
    replicas = [replica(seed) for seed in seeds]
    running = compiled.start(compiled.init(replicas), replicas, [epochs] * len(seeds))
    return compiled.cohort.unstack(running)[: len(seeds)]


def assert_close(a, b, atol):
    jax.tree.map(functools.partial(np.testing.assert_allclose, rtol=0, atol=atol), a, b)


@pytest.fixture(scope="module")
def alone():
    return build(1)


def test_fifty_seeds_share_a_program_and_each_trains_as_it_would_alone(accelerator, alone):
    compiled = build(50)
    assert compiled.cohort.size >= 50
    states = train(compiled, range(50))
    assert_close(states[37].history, train(alone, [37])[0].history, 1e-4)
    assert len({float(state.history[0, 0, 0]) for state in states}) == 50


def test_a_program_run_twice_gives_the_same_bits(alone):
    assert_close(train(alone, [0], 30), train(alone, [0], 30), 0)


@pytest.mark.learns
def test_bfloat16_learns_and_keeps_float32_weights(alone):
    (state,) = train(build(1, dataclasses.replace(LESSON, dtype="bfloat16")), [0], 30)
    assert {str(leaf.dtype) for leaf in jax.tree.leaves(state.params)} == {"float32"}
    assert 0 < abs(state.history[0, 0, 0] - train(alone, [0])[0].history[0, 0, 0]) < 0.05
    assert state.history[-1, 2, 1] == 1


def test_only_as_many_replicas_as_fit_train_at_once(accelerator, alone, monkeypatch):
    room = WAVES.nbytes + LABELS.nbytes + int(3.5 * alone.bytes_per_device)
    monkeypatch.setattr(devices, "memory", lambda: room)
    assert build(100).cohort.size == 3 * jax.device_count()


def test_with_little_memory_a_batch_passes_in_parts_or_is_refused(alone, monkeypatch):
    monkeypatch.setattr(devices, "memory", lambda: alone.bytes_per_device - 1)
    compiled = build(1)
    assert compiled.bytes_per_device < alone.bytes_per_device
    assert_close(train(compiled, [0])[0].history, train(alone, [0])[0].history, 1e-4)
    monkeypatch.setattr(devices, "memory", lambda: 1)
    with pytest.raises(UserError, match="Training on 1 at a time needs"):
        build(1)


def test_clips_too_many_for_an_accelerator_stay_on_the_host(accelerator, alone, monkeypatch):
    many = np.broadcast_to(WAVES, (400, *WAVES.shape)).reshape(-1, 600, 1)
    monkeypatch.setattr(devices, "memory", lambda: many.nbytes)
    compiled = program.build(LESSON.stages, replica(0), Clips(many, LABELS), 4)
    assert isinstance(compiled.data.features, devices.OnHost)
    assert_close(train(compiled, range(4))[3].history, train(alone, [3])[0].history, 1e-4)


@pytest.mark.parametrize("shape", [(4000, 1), (40, 32, 1)])
@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_all_epochs_lower_for_cuda_with_no_convolution_and_no_host_call(accelerator, shape, dtype):
    model = ConvNet(2, depth=3, pool=2, unpooled=1, form="matmul")
    stages = dataclasses.replace(LESSON, model=model, dtype=dtype).stages
    cohort = devices.Cohort.of(50)
    replicas = cohort.stack([replica(0)])
    clips = Clips(np.zeros((48, *shape), np.float32), LABELS)
    states = jax.eval_shape(cohort.map(functools.partial(loop.init, stages)), replicas, clips)
    run = cohort.map(functools.partial(loop.run, stages))
    traced = run.trace(states, replicas, states.epoch, clips)
    text = traced.lower(lowering_platforms=("cuda",)).as_text()
    assert re.search(rf"dot_general.*batching_dims.*x{dtype.replace('loat', '')}>", text)
    assert not re.search(r"convolution|callback|infeed|outfeed|stablehlo\.(send|recv|all_)", text)
