import jax
import jax.numpy as jnp
import numpy as np
import onnx
import onnxruntime
import pytest
import soxr
from scipy import ndimage

from jaxaudio import frontends, models
from jaxaudio.detection import events
from jaxaudio.export import detector, resampling, rules, translation

WAVES = np.random.default_rng(0).standard_normal((3, 600), "f")
TABLE = np.random.default_rng(1).standard_normal((5, 3, 4), "f")


def assert_same_in_onnx(function, atol=1e-5):
    def flat(wave):
        return function(wave).astype(jnp.float32).ravel()

    model = translation.model(flat, WAVES.shape[1])
    onnx.checker.check_model(model, full_check=True)
    session = onnxruntime.InferenceSession(model.SerializeToString())
    wanted = np.stack([*map(jax.jit(flat), WAVES)])
    np.testing.assert_allclose(session.run(None, {"samples": WAVES})[0], wanted, 1e-5, atol)


@pytest.mark.parametrize(
    "function",
    [
        lambda x: jnp.einsum("abcd,bed->cbea", x.reshape(3, 5, 10, 4), TABLE),
        lambda x: x[::-1] + x[np.arange(600) ** 2 % 600],
        lambda x: jax.lax.dynamic_slice(x, [595], [10]),  # Past the end.
        lambda x: jax.lax.dynamic_update_slice(x, -x[:10], [595]),
        lambda x: jnp.stack(jnp.unstack(x.reshape(20, 3, 10), axis=1)[::-1], axis=2),
        lambda x: jnp.concatenate(jnp.split(x, [7, 100])[::-1]),
        lambda x: jnp.fft.rfft(x.reshape(2, 5, 60)).imag / 10,  # Not a power of two.
        lambda x: x.reshape(20, 30).argmin(axis=0) + (x.reshape(20, 30) > 2).any(axis=0),
        lambda x: jax.lax.scan(lambda total, row: (total + row,) * 2, x[:100], x.reshape(6, -1))[1],
    ],
)
def test_an_operation_gives_what_it_does_in_jax(function):
    assert_same_in_onnx(function)


@pytest.mark.parametrize(
    "options",
    [{"strided": True}, {"residual": True, "norm": True, "dilated": 2}, {"head": "attention"}],
    ids=str,
)
def test_the_thesiss_variants_are_translated(options):
    network = models.ConvNet(3, depth=2, **options)
    variables = jax.jit(network.init)(jax.random.key(0), WAVES[..., None])
    assert_same_in_onnx(lambda wave: network.apply(variables, wave[None, :, None]))


def test_pcen_is_translated():
    frontend = frontends.Pcen(8000, hop=32, n_fft=64, bands=8)
    assert_same_in_onnx(lambda wave: frontend.apply({}, wave), atol=1e-4)


@pytest.mark.parametrize(
    "function,name",
    [
        (jnp.sort, "sort"),
        (lambda x: abs(jnp.fft.rfft(x)), "abs of complex"),
        (lambda x: x[(x > 0).astype(int)], "gather"),
    ],
)
def test_what_has_no_rule_is_named(function, name):
    with pytest.raises(rules.Unsupported, match=name):
        translation.model(function, 600)


@pytest.mark.parametrize("old,new", [(16_000, 4000), (44_100, 5512), (48_000, 44_100), (200, 300)])
def test_resampling_is_soxrs(old, new):
    wave = np.random.default_rng(0).standard_normal(4001, "f")
    got = resampling.resample(jnp.asarray(wave), old, new)
    errors = np.abs(got - soxr.resample(wave, old, new))
    assert errors[4:].max() < 1e-5 and errors.max() < 1e-3  # soxr's start is only nearly matched.


@pytest.mark.parametrize("with_fit", [False, True])
def test_the_best_event_is_the_best_of_those_that_are_listed(with_fit):
    best_event, rng, places = (
        jax.jit(detector.best_event, static_argnums=4),
        np.random.default_rng(0),
        50,
    )
    for trial in range(200):
        odds = ndimage.gaussian_filter1d(rng.normal(-4, 8, (60, 5)), 1 + trial % 3, axis=0)
        answers = 1 / (1 + np.exp(-odds[:, None].astype("f")))
        answers[..., 4] = answers[..., 4] if with_fit else np.nan
        found = events.of_answers(answers)
        present, core, *_, fit = jnp.pad(answers[:, 0].T, ((0, 0), (1, 1)))
        wanted = found["score"][found["start"] < places].max(initial=0)
        got = best_event(present, core, fit if with_fit else None, jnp.zeros(62, bool), places)
        assert got == pytest.approx(wanted, abs=1e-5)
