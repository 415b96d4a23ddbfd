import jax
import jax.numpy as jnp
import librosa
import numpy as np
import pytest
from scipy import ndimage

from jaxaudio.frontends.octaves import Octaves
from jaxaudio.models import complex as cae
from jaxaudio.models import pairs
from jaxaudio.music import align, repeats, signals

RNG, KEY = np.random.default_rng(0), jax.random.PRNGKey(0)


def test_fourier_bases_are_perfect_for_circular_shifts():
    basis = np.fft.fft(np.eye(16), norm="ortho")
    weights, x = jnp.hstack([basis.real, basis.imag]), RNG.standard_normal((1, 16), "f")
    both = jnp.stack([x, np.roll(x, 3)])
    assert (
        cae.swap_loss(weights, both, both, 2)
        < 1e-10
        < cae.swap_loss(weights[::-1] ** 3, both, both, 2)
    )
    magnitudes, phases = cae.encode(weights, both[:, 0])
    np.testing.assert_allclose(magnitudes, np.abs(np.vstack([x, x]) @ basis), atol=1e-5)
    first, second = phases[:, :16] + 1j * phases[:, 16:]
    np.testing.assert_allclose(
        second / first, np.exp(-2j * np.pi * 3 * np.arange(16) / 16), atol=1e-4
    )


def test_gradients_on_silence_are_finite():
    model, silence = (
        cae.ComplexAutoencoder(pairs.ConstantQPairs(6, 4, 2, 1), 3),
        jnp.zeros((2, 8, 6)),
    )

    def loss(variables):
        return model.apply(
            variables, silence, method="unlabelled_loss", rngs={"dropout": KEY}
        ).sum()

    assert np.isfinite(jax.jit(jax.grad(loss))(model.init(KEY, silence))["params"]["bases"]).all()


def test_a_drawn_item_is_one_that_extraction_gives_and_its_twin_has_one_transformation():
    own, example = pairs.ConstantQPairs(12, 4, 3, 2), jnp.asarray(RNG.random((10, 12), "f"))
    first, twins = np.asarray(cae.draw(own, KEY, example[None], 100))
    items, moved = np.asarray(own.items(example)), 0
    for x, twin in zip(first, twins, strict=True):
        assert np.abs(items - x).max(axis=1).min() < 1e-6
        if np.abs(items - twin).max(axis=1).min() > 1e-6:
            x, twin, moved = x.reshape(4, 12), twin.reshape(4, 12)[:, 3:9].ravel(), moved + 1
            assert max(np.corrcoef(x[:, i : i + 6].ravel(), twin)[0, 1] for i in range(7)) > 0.9999
    assert 25 < moved < 60


def test_rotation_matches_scipy():
    image = np.pad(RNG.random((6, 6), "f"), 3)
    want = ndimage.rotate(image, 30, reshape=False, order=1)
    np.testing.assert_allclose(pairs.rotate(jnp.asarray(image), np.pi / 6), want, atol=1e-5)


def test_a_long_recordings_frames_are_those_of_the_whole():
    frontend, wave = Octaves(4410), RNG.standard_normal(230_000, "f")
    whole = jax.jit(frontend.apply)({}, wave)[..., 0]
    assert (
        np.corrcoef(signals.frames(frontend, wave)[1010:1040].ravel(), whole[1010:1040].ravel())[
            0, 1
        ]
        > 0.99
    )


def walk(count):
    return ndimage.gaussian_filter1d(RNG.standard_normal((count, 64), "f"), 2, axis=0)


def test_warping_matches_librosa():
    a, b = align.unit(walk(60)), align.unit(walk(45))
    totals, want = librosa.sequence.dtw(C=1.0 - a @ b.T, weights_mul=np.array([1.5, 1, 1]))
    path, cost = align.warp(a, b)
    assert cost == pytest.approx(totals[-1, -1], rel=1e-5) and path.tolist() == want[::-1].tolist()


def test_a_known_warp_is_recovered_and_strangers_get_no_confidence():
    a, t = walk(900), np.linspace(0, 1, 700)
    places = np.round(899 * (t + 0.1 * np.sin(2 * np.pi * t))).astype(int)
    path, confidence = align.align(align.unit(a[places] + walk(700) / 2), align.unit(a))
    assert np.abs(align.time_map(path) - places).max() < 4 and confidence > 0.5
    assert align.align(align.unit(walk(700)), align.unit(a)).confidence < align.LEAST_CONFIDENCE


def test_a_section_is_found_three_times_once_slower_and_nothing_in_noise():
    theme = walk(200)
    slower = theme[np.linspace(0, 199, 240).astype(int)]

    def found(*parts):
        cosines, factor = repeats.similarity(np.concatenate(parts))
        rows = repeats.patterns(repeats.matches(cosines - repeats.threshold(cosines, 30), 30))
        return rows.to_numpy() * [1, factor, factor]

    want = [[1, 100, 300], [1, 300, 500], [1, 700, 940]]
    np.testing.assert_allclose(
        found(walk(100), theme, theme, walk(200), slower, walk(60)), want, atol=12
    )
    assert not len(found(walk(1000)))
