"""The layers, heads and front ends beyond the thesis's."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.special import softmax

from jaxaudio import frontends
from jaxaudio.frontends import warped
from jaxaudio.models import blocks, heads
from jaxaudio.run import config, networks

KEY, RNG = jax.random.PRNGKey(0), np.random.default_rng(0)
X = jnp.asarray(RNG.standard_normal((2, 11, 3)), jnp.float32)


def built(module, x):
    return jax.jit(module.init_with_output)(KEY, x)


@pytest.mark.parametrize("dilation", [1, 4])
def test_a_residual_block_matches_jaxs_dilated_convolution(dilation):
    y, variables = built(blocks.Residual(dilation), X)
    kernel, layout = variables["params"]["conv"]["kernel"], ("NWC", "WIO", "NWC")
    want = jax.lax.conv_general_dilated(X, kernel, (1,), "SAME", None, (dilation,), layout)
    np.testing.assert_allclose(y, X + jax.nn.relu(want), atol=1e-5)


def test_a_padded_block_drops_no_edge():
    x = jnp.zeros((1, 5, 7, 1)).at[0, -1, -1].set(1)
    y, _ = built(blocks.ConvPool(8, 2, padded=True), x)
    assert y.shape == (1, 3, 4, 8) and y[0, -1, -1].any()


def test_attention_is_a_weighted_mean_over_time():
    y, variables = built(heads.Attention(2), X)
    weights = softmax(X @ variables["params"]["scores"]["kernel"], axis=1)
    want = [np.average(X[1], 0, weights[1, :, head]) for head in range(2)]
    np.testing.assert_allclose(y[1], np.concatenate(want), atol=1e-5)


def test_the_recurrent_head_hears_order_and_normalisation_no_level():
    y, _ = built(heads.Recurrent(4), jnp.stack([X[0], X[0, ::-1]]))
    assert np.abs(y[0] - y[1]).max() > 0.01
    y, _ = built(blocks.Norm(), jnp.stack([X[0], 50 * X[0]]))
    np.testing.assert_allclose(y[0], y[1], atol=1e-4)


@pytest.mark.parametrize(
    "name", ["dilated", "attention", "recurrent", "residual", "autoencoder", "raw", "cae_frontend"]
)
def test_each_recipe_builds_with_the_right_shapes(name):
    hop = {"frontend.hop": 100} if name in ("raw", "cae_frontend") else {}
    recipe = config.load(name, {"data.sample_rate": 8000} | hop)
    _, shape, model = networks.stages(recipe, 40_000, 3)
    x = jax.ShapeDtypeStruct((2, *shape), jnp.float32)
    for method in ["__call__"] + ["unlabelled_loss"] * bool(recipe.train.pretrain_epochs):
        init = functools.partial(model.init_with_output, method=method)
        y, _ = jax.eval_shape(init, {"params": KEY, "dropout": KEY}, x)
        assert y.shape == ((2, 3) if method == "__call__" else (2,))


@pytest.mark.parametrize("kind", [warped.Warped, warped.Taps])
@pytest.mark.parametrize("rate,hz,high_hz", [(384_000, 110_000, None), (44_100, 400, 1500.0)])
def test_a_bat_and_a_wolf_land_in_their_own_bands_at_any_level(kind, rate, hz, high_hz):
    frontend = kind(rate, high_hz=high_hz)
    tone = jnp.asarray(np.sin(2 * np.pi * hz / rate * np.arange(8192) + 1), jnp.float32)
    image, variables = built(frontend, tone)
    assert image[16, :, 0].argmax() == np.abs(frontend.edges_hz()[1:-1] - hz).argmin()
    np.testing.assert_allclose(
        jax.jit(frontend.apply)(variables, tone / 1000 + 1e-4), image, atol=0.05
    )


def test_silence_has_a_finite_image_and_gradient():
    frontend, silence = warped.Taps(8000), jnp.zeros(1024)
    image, variables = built(frontend, silence)
    grads = jax.jit(jax.grad(lambda v: frontend.apply(v, silence).sum()))(variables)
    assert np.isfinite(image).all() and np.isfinite(grads["params"]["taps"]).all()


def test_the_learned_first_layer_asks_a_gpu_for_all_of_float32():
    taps, wave = frontends.Taps(16_000), jnp.zeros(4000)
    params = taps.init(jax.random.PRNGKey(0), wave)
    with jax.default_matmul_precision("default"):
        program = jax.jit(taps.apply).lower(params, wave).as_text()
    assert program.count("dot_general") == program.count("precision = [HIGHEST, HIGHEST]") > 0
