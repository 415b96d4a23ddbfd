import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxaudio.models import convnet


@pytest.mark.parametrize("samples,depth", [(48_000, 8), (480_000, 10), (240_000, 9)])
def test_pools_start_to_go_at_the_depth_that_the_thesis_states(samples, depth):
    assert convnet.unpooled_blocks(samples, depth=depth - 1, pool=4) == 0
    assert convnet.unpooled_blocks(samples, depth=depth, pool=4) == 1


@pytest.mark.parametrize(
    "samples,depth,pool,want", [(48_000, 14, 8, 9), (480_000, 8, 8, 2), (240_000, 10, 16, 6)]
)
def test_unpooled_blocks_of_the_thesis_best_networks(samples, depth, pool, want):
    assert convnet.unpooled_blocks(samples, depth=depth, pool=pool) == want


def test_network_matches_a_numpy_loop():
    x = np.random.default_rng(0).standard_normal((2, 90, 1)).astype(np.float32)
    model = convnet.ConvNet(num_classes=3, depth=4, pool=4)  # 90 samples allow two pools.
    params = jax.jit(model.init)(jax.random.PRNGKey(0), x)["params"]
    params = jax.tree.map(lambda p: p + 0.01, params)  # So that biases matter.

    h = x
    for block, pool in enumerate([1, 1, 4, 4]):
        w, b = params[f"block{block}"]["kernel"], params[f"block{block}"]["bias"]
        assert w.shape[2] == 10 * (block + 1)
        h = np.maximum(h[:, :-2] @ w[0] + h[:, 1:-1] @ w[1] + h[:, 2:] @ w[2] + b, 0)
        h = np.stack([h[:, i : i + pool].max(1) for i in range(0, h.shape[1] - pool + 1, pool)], 1)
    h = np.maximum(h.reshape(2, -1) @ params["hidden"]["kernel"] + params["hidden"]["bias"], 0)
    want = h @ params["logits"]["kernel"] + params["logits"]["bias"]
    np.testing.assert_allclose(model.apply({"params": params}, jnp.asarray(x)), want, atol=1e-5)


@pytest.mark.parametrize("shape", [(3, 20, 30), (3, 3, 20, 30), (100, 64)])
def test_initialiser_draws_what_jax_own_draws(shape):
    key = jax.random.PRNGKey(1)
    want = jax.nn.initializers.glorot_uniform()(key, shape)
    np.testing.assert_allclose(convnet.glorot_uniform(key, shape), want, atol=1e-6)


def test_an_input_too_small_for_the_depth_names_the_remedy():
    with pytest.raises(convnet.InputTooSmall, match=r"Lower config\.model\.depth"):
        convnet.ConvNet(2, depth=7).init(jax.random.PRNGKey(0), jnp.zeros((1, 14, 1)))


@pytest.mark.parametrize(
    "shape,kept", [((2, 23, 3), np.s_[:, :5]), ((2, 11, 14, 3), np.s_[:, :2, :3])]
)
def test_a_strided_block_is_a_strided_convolution(shape, kept):
    x = jnp.asarray(np.random.default_rng(0).standard_normal(shape), jnp.float32)
    got, variables = convnet.ConvPool(4, 4, strided=True).init_with_output(jax.random.PRNGKey(0), x)
    conv = nn.Conv(4, (3,) * (len(shape) - 2), strides=4, padding="VALID")
    np.testing.assert_allclose(got, nn.relu(conv.apply(variables, x))[kept], atol=1e-5)
