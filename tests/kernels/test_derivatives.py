"""Forward mode and higher derivatives of `conv_pool`, and what reverse mode lowers to."""

import functools
import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.sharding import Mesh
from jax.sharding import PartitionSpec as P

from jaxaudio.kernels import build, conv_pool

pytestmark = pytest.mark.slow

on_cpu = pytest.mark.skipif(jax.default_backend() != "cpu", reason="the fused kernel is for CPUs")
FAST = ["matmul", pytest.param("fused", marks=on_cpu)]
SHAPES = [(2, 15, 2), (3, 2, 3), (3,)]


def normal(seed, shapes=SHAPES):
    rng = np.random.default_rng(seed)
    return tuple(jnp.asarray(rng.normal(size=shape), jnp.float32) for shape in shapes)


def layer(form, pool=4, relu=True):
    return functools.partial(conv_pool, pool=pool, relu=relu, form=form)


def loss_of(function):
    return lambda *args: jnp.sin(function(*args)).sum()  # Curved, so that dy has a tangent too.


def assert_matches_reference(compute, form):
    got, want = (jax.tree.leaves(compute(f)) for f in (form, "reference"))
    for a, b in zip(got, want, strict=True):
        assert np.abs(b).max() > 0
        # float32 error scales with the peak, not with each value.
        np.testing.assert_allclose(a, b, rtol=0, atol=1e-4 * np.abs(b).max())


@pytest.mark.parametrize("form", [None, *FAST])
@pytest.mark.parametrize("relu", [False, True])
def test_jvp_matches_the_reference(form, relu):
    shapes = [(2, 9, 12, 2), (3, 3, 2, 5), (5,)]
    args, tangents = normal(0, shapes), normal(1, shapes)
    assert_matches_reference(lambda f: jax.jvp(layer(f, (2, 3), relu), args, tangents), form)


@pytest.mark.parametrize("form", FAST)
@pytest.mark.parametrize("argnums", [0, 1, 2, (0, 2)], ids=str)
def test_jacfwd_matches_the_reference(form, argnums):
    assert_matches_reference(lambda f: jax.jit(jax.jacfwd(layer(f), argnums))(*normal(0)), form)


@pytest.mark.parametrize("form", FAST)
def test_the_tangent_of_a_tie_comes_from_its_first_position(form):
    x, w, b = jnp.ones((1, 10, 1)), jnp.array([24.0, 0, 0]).reshape(3, 1, 1), jnp.zeros(1)
    positions = jnp.arange(10.0).reshape(x.shape)
    _, dy = jax.jvp(lambda x: layer(form)(x, w, b), (x,), (positions,))
    np.testing.assert_array_equal(dy.ravel(), [0, 24 * 4])


@pytest.mark.parametrize("form", FAST)
@pytest.mark.parametrize("outer", [jax.jacfwd, jax.jacrev])
@pytest.mark.parametrize("inner", [jax.jacfwd, jax.jacrev])
def test_second_derivatives_match_the_reference(form, outer, inner):
    def compute(f):
        outside, inside = (jax.jacfwd, jax.jacrev) if f == "reference" else (outer, inner)
        return jax.jit(outside(inside(loss_of(layer(f)), (0, 1, 2)), (0, 1, 2)))(*normal(0))

    assert_matches_reference(compute, form)


@pytest.mark.parametrize("form", FAST)
def test_hessian_works_through_jit_checkpoint_and_scan(form):
    xs, w, b = normal(0, [(3, *SHAPES[0]), *SHAPES[1:]])

    def total(w, f):
        loss = jax.checkpoint(jax.jit(loss_of(layer(f))))
        return jax.lax.scan(lambda so_far, x: (so_far + loss(x, w, b), None), 0.0, xs)[0]

    assert_matches_reference(lambda f: jax.hessian(total)(w, f), form)


@pytest.mark.parametrize("form", FAST)
@pytest.mark.parametrize("axes", [(0, 0, 0), (None, 1, 0), (2, None, None)], ids=str)
def test_both_modes_work_outside_vmap(form, axes):
    shapes = [s if a is None else (*s[:a], 4, *s[a:]) for s, a in zip(SHAPES, axes, strict=True)]

    def compute(f):
        mapped = jax.vmap(layer(f), axes)
        grads = jax.jit(jax.grad(loss_of(mapped), (0, 1, 2)))(*normal(0, shapes))
        return grads, jax.jvp(jax.jit(mapped), normal(0, shapes), normal(1, shapes))

    assert_matches_reference(compute, form)


@pytest.mark.parametrize("form", FAST)
@pytest.mark.parametrize("check_vma", [False, True])
def test_jvp_and_hessian_products_work_inside_and_outside_shard_map(form, check_vma):
    shard = functools.partial(
        jax.shard_map,
        mesh=Mesh(np.array(jax.devices()), ("d",)),
        in_specs=(P("d"), P(), P()),
        out_specs=P("d"),
        check_vma=check_vma,
    )
    shapes = [(jax.device_count(), *SHAPES[0]), *SHAPES[1:]]

    def compute(f):
        mapped = jax.vmap(layer(f), (0, None, None))
        sharded = mapped if f == "reference" else shard(mapped)

        def along_itself(*args):
            return jax.jvp(mapped, args, args)

        inside = along_itself if f == "reference" else shard(along_itself)

        def everything(args, tangents):
            gradient = jax.grad(loss_of(sharded), (0, 1, 2))
            outside = jax.jvp(sharded, args, tangents)
            return inside(*args), outside, jax.jvp(gradient, args, tangents)

        return jax.jit(everything)(normal(0, shapes), normal(1, shapes))

    assert_matches_reference(compute, form)


@on_cpu
@pytest.mark.parametrize("wrap", ["plain", "jit", "vmap"])
@pytest.mark.parametrize("argnums", [(0, 1, 2), (1, 2)], ids=str)
def test_the_gradient_is_two_kernel_calls_and_skips_an_unwanted_dx(wrap, argnums):
    function, args = layer("fused"), normal(0)
    if wrap == "jit":
        function = jax.jit(function)
    if wrap == "vmap":
        function, args = jax.vmap(function), [jnp.stack([a, a]) for a in args]
    text = jax.jit(jax.grad(loss_of(function), argnums)).lower(*args).as_text()

    assert re.findall(r"custom_call @(\w+)", text) == [build.FORWARD, build.BACKWARD]
    assert "convolution" not in text
    assert "dot_general" not in text
    dx_type = re.search(rf"{build.BACKWARD}.*-> \(tensor<(\w+)>", text)[1]
    assert ("0" in dx_type.split("x")) == (0 not in argnums)


def test_the_matmul_form_keeps_nothing_as_large_as_the_unpooled_output():
    x, w, b = normal(0, [(1, 402, 1), (3, 1, 16), (16,)])
    _, pull_back = jax.vjp(lambda w: layer("matmul")(x, w, b), w)
    assert max(kept.size for kept in jax.tree.leaves(pull_back)) < 400 * 16
