import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxaudio import config
from jaxaudio.augment import policy
from jaxaudio.errors import UserError


def recipe(**augment):
    changes = {f"augment.{key.replace('__', '.')}": value for key, value in augment.items()}
    return config.load("thesis_raw", {"data.sample_rate": 8000} | changes)


@pytest.mark.parametrize(
    "names,growth",
    [("", 1), ("pitch", 5), ("time", 3), ("uniform", 2), ("gaussian", 3), ("time, snr+pitch", 11)],
)
def test_the_set_grows_as_in_the_thesis(names, growth):
    assert 1 + len(policy.copies(recipe(expand=names), 500)) == growth


def test_each_copy_has_its_own_amount():
    copies = policy.copies(
        recipe(expand="gaussian", gaussian__unit="1", gaussian__amounts="1,3"), 9
    )
    spreads = [copy(jax.random.PRNGKey(0), jnp.zeros(10_000)).std() for copy in copies]
    np.testing.assert_allclose(spreads, [1, 3], rtol=0.03)


def test_online_steps_apply_independently_with_their_probability():
    online = policy.online(recipe(online="uniform,gaussian", probability=0.3), 4)
    waves = jax.vmap(online, (0, None))(jax.random.split(jax.random.PRNGKey(0), 4000), jnp.zeros(4))
    assert (waves == 0).all(axis=1).mean() == pytest.approx(0.7**2, abs=0.025)


@pytest.mark.parametrize(
    "changes,message",
    [
        ({"expand": "tempo"}, "no augmentation 'tempo'. Use gaussian, pitch"),
        ({"expand": "time", "time__amounts": "0"}, "augment.time: a speed must be between"),
        ({"expand": "time", "time__amounts": "()"}, "Give one or more numbers"),
        ({"expand": "x", "x": {"function": "absent:f", "amounts": (1,)}}, "No module named"),
    ],
)
def test_mistakes_are_named(changes, message):
    with pytest.raises(UserError, match=message):
        policy.copies(recipe(**changes), 500)
