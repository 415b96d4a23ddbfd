import ctypes
import functools
import itertools
import subprocess
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.sharding import Mesh
from jax.sharding import PartitionSpec as P
from numpy._core._multiarray_umath import __cpu_features__

from jaxaudio.kernels import build, conv_pool, default_form

on_cpu = pytest.mark.skipif(jax.default_backend() != "cpu", reason="the fused kernel is for CPUs")
FAST = ["matmul", pytest.param("fused", marks=on_cpu)]


def integers(rng, *shapes):
    """Whole numbers x, w and b: every sum is exact in any order, and windows are full of ties.

    Winograd's transform divides w by 24 along each axis.
    """
    arrays = zip(shapes, (1, 576, 576), strict=True)
    return [jnp.asarray(unit * rng.integers(-2, 3, shape), jnp.float32) for shape, unit in arrays]


def value_and_grads(form, pool, argnums=(0, 1, 2), **options):
    def loss(x, w, b):
        y = conv_pool(x, w, b, pool, **options, form=form)
        return (y * (jnp.arange(y.size).reshape(y.shape) % 5 - 2)).sum(), y

    return jax.grad(loss, argnums, has_aux=True)


def assert_same(got, want):
    # Far less than the 1 by which a wrong winner would change any gradient.
    jax.tree.map(functools.partial(np.testing.assert_allclose, rtol=1e-6, atol=0.1), got, want)


def random_case(seed):
    rng = np.random.default_rng(seed)
    rank = 1 + seed % 2
    kernel = np.append(rng.choice([1, 2, 3, 3, 3], rank - 1), 3)
    pool = rng.integers(1, 12 if rank == 1 else 5, rank)
    space = kernel - 1 + pool + rng.integers(0, 400 if rank == 1 else 25, rank)
    inputs, outputs = rng.integers(1, 40, 2)
    shapes = (rng.choice([1, 3, 4, 8]), *space, inputs), (*kernel, inputs, outputs), (outputs,)
    return *shapes, tuple(pool.tolist())


CASES = [
    ((4, 1001, 1), (3, 1, 10), (10,), 4),  # The thesis's first layer, at an odd length.
    ((1, 3, 1), (3, 1, 1), (1,), 1),  # One output.
    ((2, 50, 70), (3, 70, 131), (131,), 1),  # Wide and unpooled.
    ((1, 600, 3), (3, 3, 5), (5,), 255),  # The largest pool that a byte holds.
    ((1, 700, 3), (3, 3, 5), (5,), 300),
    ((4, 21, 34, 1), (3, 3, 1, 10), (10,), 2),  # The mel network's first layer.
    ((2, 40, 3), (5, 3, 4), (4,), 2),  # Not 3 wide.
    ((1, 33, 33, 2), (3, 3, 2, 3), (3,), 15),
    *map(random_case, range(10)),
]


@on_cpu
def test_the_cpu_default_is_the_fused_kernel():
    assert default_form() == "fused"
    args = integers(np.random.default_rng(0), (1, 20, 1), (3, 1, 2), (2,))
    assert "jaxaudio_conv_pool_backward" in jax.jit(value_and_grads(None, 4)).lower(*args).as_text()


@on_cpu
def test_the_installed_kernel_needs_no_compiler_and_fits_the_processor(monkeypatch):
    monkeypatch.setenv("CXX", "no-such-compiler")
    assert build.load.__wrapped__() == build.load() > 0
    if __cpu_features__.get("AVX2"):
        monkeypatch.setattr(build, "__cpu_features__", __cpu_features__ | {"AVX512F": False})
        assert ctypes.CDLL(str(build.installed())).jaxaudio_lanes() == 8


def test_reference_matches_a_naive_loop():
    x, w, b = map(np.asarray, integers(np.random.default_rng(0), (2, 17, 3), (3, 3, 4), (4,)))
    want = np.zeros((2, 3, 4))
    for n, window, c in itertools.product(range(2), range(3), range(4)):
        sums = [(x[n, t : t + 3] * w[..., c]).sum() + b[c] for t in range(4 * window, 15)]
        want[n, window, c] = max(0, *sums[:4])
    assert_same(conv_pool(*map(jnp.asarray, (x, w, b)), 4, form="reference"), want)


@pytest.mark.slow
@pytest.mark.parametrize("form", FAST)
@pytest.mark.parametrize("case", CASES, ids=str)
def test_forms_agree_exactly_even_on_ties(form, case):
    *shapes, pool = case
    args = integers(np.random.default_rng(1), *shapes)
    (dx, dw, db), y = jax.jit(value_and_grads("reference", pool))(*args)
    assert_same(jax.jit(value_and_grads(form, pool))(*args), ((dx, dw, db), y))
    # Without a gradient for x, the fused kernel takes another path.
    assert_same(jax.jit(value_and_grads(form, pool, (1, 2)))(*args), ((dw, db), y))


@pytest.mark.parametrize("form", FAST)
@pytest.mark.parametrize("batch,pool", [(4, 2), (3, 1), (1, 3)])
def test_padding_is_zeros_up_to_whole_windows(form, batch, pool):
    x, w, b = integers(np.random.default_rng(8), (batch, 13, 22, 3), (3, 3, 3, 5), (5,))
    (dx, *rest), y = jax.jit(value_and_grads(form, pool, padded=True))(x, w, b)
    padded = jnp.pad(x, [(0, 0), (1, 1 + -13 % pool), (1, 1 + -22 % pool), (0, 0)])
    (want_dx, *want), want_y = jax.jit(value_and_grads("reference", pool))(padded, w, b)
    assert_same((y, dx, rest), (want_y, want_dx[:, 1:14, 1:23], want))


@on_cpu
def test_a_run_of_blocks_moves_its_maps_only_at_its_ends():
    def moves(depth):
        def loss(weights, x):
            for w, b in weights:
                x = conv_pool(x, w, b, 2)
            return (x**2).sum()

        weights = [(jnp.ones((3, 5, 5)), jnp.ones(5))] * depth
        text = jax.jit(jax.grad(loss)).lower(weights, jnp.ones((4, 200, 5))).compile().as_text()
        return text.count(" transpose(")

    assert 0 < moves(4) <= moves(1)


@pytest.mark.parametrize("form", FAST)
def test_forms_agree_without_relu(form):
    x, w, b = integers(np.random.default_rng(1), (2, 14, 23, 3), (3, 3, 3, 5), (5,))
    args = x, w, b - 8640  # So that many a window's maximum is negative.
    got, want = (jax.jit(value_and_grads(f, 3, relu=False))(*args) for f in (form, "reference"))
    assert_same(got, want)
    assert want[1].min() < 0


@pytest.mark.parametrize("form", FAST)
@pytest.mark.parametrize("space", [(999,), (30, 41)], ids=str)
def test_forms_agree_on_real_numbers(form, space):
    rng = np.random.default_rng(2)
    shapes = [(4, *space, 10), (*[3] * len(space), 10, 20), 20]
    args = [jnp.asarray(rng.normal(size=s), jnp.float32) for s in shapes]
    with jax.default_matmul_precision("highest"):
        got, want = (jax.tree.leaves(value_and_grads(f, 4)(*args)) for f in (form, "reference"))
    for a, b in zip(got, want, strict=True):
        np.testing.assert_allclose(a, b, rtol=0, atol=1e-5 * np.abs(b).max())


@pytest.mark.parametrize("form", FAST)
@pytest.mark.parametrize("axes", [(0, 0, 0), (None, 0, 0), (0, None, None)], ids=str)
def test_forms_agree_under_vmap(form, axes):
    shapes = [(2, 41, 3), (3, 3, 11), (11,)]
    shapes = [s if axis is None else (3, *s) for s, axis in zip(shapes, axes, strict=True)]
    args = integers(np.random.default_rng(3), *shapes)
    got, want = (jax.jit(jax.vmap(value_and_grads(f, 4), axes))(*args) for f in (form, "reference"))
    assert_same(got, want)


@pytest.mark.slow
@pytest.mark.parametrize("form", FAST)
@pytest.mark.parametrize("check_vma", [False, True])
def test_forms_agree_under_shard_map(form, check_vma):
    shard = functools.partial(
        jax.shard_map, mesh=Mesh(np.array(jax.devices()), ("d",)), check_vma=check_vma
    )
    n = 2 * jax.device_count()
    x, w, b = integers(np.random.default_rng(4), (n, n, 41, 3), (n, 3, 3, 11), (n, 11))

    replicas = shard(jax.vmap(value_and_grads(form, 4)), in_specs=P("d"), out_specs=P("d"))
    assert_same(jax.jit(replicas)(x, w, b), jax.vmap(value_and_grads("reference", 4))(x, w, b))

    def data_parallel_grads(form):
        layer = functools.partial(conv_pool, pool=4, form=form)
        layer = shard(layer, in_specs=(P("d"), P(), P()), out_specs=P("d"))
        return jax.jit(jax.grad(lambda *args: layer(*args).sum(), (0, 1, 2)))(x[0], w[0], b[0])

    assert_same(data_parallel_grads(form), data_parallel_grads("reference"))


@pytest.mark.parametrize("form", FAST)
@pytest.mark.parametrize("inputs", [1, 2])
@pytest.mark.parametrize("position", range(6, 10))
def test_nan_is_not_mistaken_for_silence_and_stays_in_its_clip(form, inputs, position):
    x = jnp.ones((2, 18, inputs)).at[0, position].set(jnp.nan)
    y = conv_pool(x, jnp.ones((3, inputs, 3)), jnp.zeros(3), 4, form=form)
    assert np.isnan(y[0, :, 0]).tolist() == [False, True, position >= 8, False]
    assert not np.isnan(y[1]).any()


@on_cpu
def test_a_clips_output_does_not_depend_on_its_batch():
    rng = np.random.default_rng(7)
    x, w, b = (jnp.asarray(rng.normal(size=s), jnp.float32) for s in [(8, 333, 5), (3, 5, 7), 7])
    np.testing.assert_array_equal(conv_pool(x, w, b, 3)[4], conv_pool(x[4:5], w, b, 3)[0])


@pytest.mark.slow
@on_cpu
@pytest.mark.parametrize("without", [[], ["-U__AVX512F__"], ["-U__AVX512F__", "-U__AVX2__"]])
def test_the_cpp_matches_naive_loops_under_sanitizers_at_each_vector_width(without, tmp_path):
    if len(without) == 1 and not __cpu_features__.get("AVX512F"):
        pytest.skip("On this processor, that is the first width again")
    source, program = Path(__file__).with_name("random_shapes.cc"), tmp_path / "random_shapes"
    checks = ["-O1", "-fsanitize=address,undefined", "-fno-sanitize-recover=all"]
    headers = Path(build.__file__).parent
    build.compiler(*checks, *without, "-I", str(headers), str(source), "-o", str(program))
    env = {"ASAN_OPTIONS": "detect_leaks=0"}  # That check cannot run in every container.
    assert subprocess.check_output([program, "150"], env=env) == b"150\n"


def test_other_dtypes_take_the_matmul_form():
    args = integers(np.random.default_rng(5), (1, 30, 2), (3, 2, 4), (4,))
    args = [jnp.sign(a) for a in args]
    got = conv_pool(*(a.astype(jnp.bfloat16) for a in args), 4, form="fused")
    assert got.dtype == jnp.bfloat16
    assert_same(got.astype(jnp.float32), conv_pool(*args, 4, form="reference"))


def test_matmul_form_lowers_for_cuda_without_a_convolution():
    args = integers(np.random.default_rng(6), (3, 2, 41, 3), (3, 3, 3, 11), (3, 11))
    traced = jax.jit(jax.vmap(value_and_grads("matmul", 4))).trace(*args)
    text = traced.lower(lowering_platforms=("cuda",)).as_text()
    assert "dot_general" in text
    assert "convolution" not in text


def test_an_input_shorter_than_one_window_is_refused():
    with pytest.raises(ValueError, match="leave nothing"):
        conv_pool(jnp.ones((1, 5, 1)), jnp.ones((3, 1, 2)), jnp.ones(2), 4)
