import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxaudio.augment import steps
from jaxaudio.errors import UserError
from jaxaudio.run import augmentation, config

KEYS = jax.random.split(jax.random.PRNGKey(0), 4000)


def recipe(**augment):
    changes = {f"augment.{key.replace('__', '.')}": value for key, value in augment.items()}
    return config.load("thesis_raw", {"data.sample_rate": 8000} | changes)


@pytest.mark.parametrize(
    "names,growth",
    [("", 1), ("pitch", 5), ("time", 3), ("uniform", 2), ("gaussian", 3), ("time, snr+pitch", 11)],
)
def test_the_set_grows_as_in_the_thesis(names, growth):
    assert 1 + len(augmentation.copies(recipe(expand=names), 500)) == growth


def test_each_copy_has_its_own_amount():
    copies = augmentation.copies(
        recipe(expand="gaussian", gaussian__unit="1", gaussian__amounts="1,3"), 9
    )
    spreads = [steps.alone(copy, jax.random.PRNGKey(0), jnp.zeros(10_000)).std() for copy in copies]
    np.testing.assert_allclose(spreads, [1, 3], rtol=0.03)


def test_online_steps_apply_independently_with_their_probability():
    online = augmentation.online(recipe(online="uniform,gaussian", probability=0.3))
    waves, _ = steps.chain(online, KEYS, jnp.zeros((4000, 4)), jnp.ones((4000, 1)))
    assert (waves == 0).all(axis=1).mean() == pytest.approx(0.7**2, abs=0.025)


@pytest.mark.parametrize(
    "changes,message",
    [
        ({"expand": "tempo"}, "no augmentation 'tempo'. Use background, between"),
        ({"expand": "time", "time__amounts": "0"}, "augment.time.amounts is .* between 0.1 and 10"),
        ({"expand": "time", "time__amounts": "()"}, "Give one or more numbers"),
        ({"expand": "mixup"}, "mixup"),
        ({"expand": "mask_time"}, "mask_time"),
        ({"expand": "gain", "gain__classes": "dog"}, "there is no class 'dog'"),
        ({"expand": "x", "x": {"function": "absent:f", "amounts": (1,)}}, "No module named"),
    ],
)
def test_mistakes_are_named(changes, message):
    with pytest.raises(UserError, match=message):
        augmentation.copies(recipe(**changes), 500)


def test_settings_can_differ_by_class():
    changes = dict(gain__amounts="20", gain__classes="dog", probability=1.0)
    online = augmentation.online(recipe(online="gain", **changes), ["cat", "dog"])
    waves, _ = steps.chain(
        online, KEYS[:2], jnp.ones((2, 3)), jnp.array([[0.97, 0.03], [0.03, 0.97]])
    )
    np.testing.assert_allclose(waves[:, 0], [1, 10], rtol=1e-5)


def test_mixup_mixes_neighbours_and_their_labels_alike():
    eye = jnp.eye(5)
    mixed, targets = steps.chain(augmentation.online(recipe(online="mixup")), KEYS[:5], eye, eye)
    np.testing.assert_allclose(mixed, targets, atol=1e-6)
    np.testing.assert_allclose(targets.sum(axis=1), 1, atol=1e-6)
    assert (
        (targets[:2, 2:] == 0).all() and targets[4, 4] == 1 and (targets[:4].max(axis=1) < 1).any()
    )
