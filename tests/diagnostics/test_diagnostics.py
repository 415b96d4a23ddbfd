import jax
import numpy as np
import pytest
from scipy.spatial import distance

from jaxaudio.diagnostics import covering, layers, stability

RNG = np.random.default_rng(0)
WAVES = RNG.standard_normal((16, 400)).astype(np.float32)
CHANGES = stability.changes(8000, 400)


def changed(name, amount):
    apply = jax.vmap(CHANGES[name].apply, (None, 0, None))
    return np.asarray(jax.jit(apply)(jax.random.PRNGKey(0), WAVES, amount))


def measure(before, after, amount):
    apart = stability.class_distance(before, np.arange(16) % 2)
    norms = np.linalg.norm(WAVES, axis=1)
    return stability.measure(before, after, amount=amount, norms=norms, between_classes=apart)


def test_fourier_magnitudes_are_invariant_to_shifts():
    before, after = (np.abs(np.fft.fft(x.astype(float))) for x in (WAVES, changed("shift", 2.0)))
    np.testing.assert_array_equal(changed("shift", 2.0), np.roll(WAVES, 16, axis=1))
    assert measure(before, after, 2.0)["max"] < 1e-12
    assert (covering.ratios(before, after).query("not headline").ratio == 1).all()


def test_the_identity_has_constant_one_under_gain_and_displacement_has_no_unit():
    found = measure(WAVES, changed("gain", 25.0), 0.25)
    np.testing.assert_allclose([found["median"], found["p95"], found["max"]], 1, rtol=1e-5)
    assert found["displacement"] == pytest.approx(0.25 / np.sqrt(2), rel=0.05)
    scaled = measure(7 * WAVES, 7 * changed("gain", 25.0), 0.25)
    assert scaled["displacement"] == pytest.approx(found["displacement"])


@pytest.mark.parametrize("name,amount", [("pitch", 2.0), ("stretch", 20.0), ("noise", 10.0)])
def test_amounts_are_in_their_stated_units(name, amount):
    wave = np.float32(np.sin(2 * np.pi * 1000 * np.arange(8000) / 8000) * (np.arange(8000) < 6000))
    after = np.asarray(jax.jit(CHANGES[name].apply)(jax.random.PRNGKey(0), wave, amount))
    found = {
        "pitch": 12 * np.log2(np.abs(np.fft.rfft(after)).argmax() / 1000),
        "stretch": 100 * (6000 / np.flatnonzero(np.abs(after) > 0.4)[-1] - 1),
        "noise": 100 * np.std(after - wave) / wave.std(),
    }
    assert found[name] == pytest.approx(amount, rel=0.15)  # A vocoder smears the end.


def test_clusters_are_counted_and_disjoint_copies_divide_the_ratio():
    clusters = np.repeat(np.eye(5, 6), 8, axis=0) + RNG.normal(0, 1e-3, (40, 6))
    copies = np.concatenate([clusters + 100 * k * np.eye(6)[5] for k in (1, 2)])
    table = covering.ratios(clusters, copies).query("not headline and radius < 0.9")
    assert (table.plain == 5).all() and not table.saturated.any()
    np.testing.assert_allclose([table.ratio, table.root_ratio**2], 1 / 3)


def test_counts_never_rise_with_the_radius_and_counting_copies_is_flagged():
    table = covering.ratios(WAVES, WAVES[:, ::-1]).sort_values("radius")
    assert table.plain.is_monotonic_decreasing and table.augmented.is_monotonic_decreasing
    assert table.iloc[0][["plain", "augmented", "saturated"]].tolist() == [16, 32, True]
    assert table.query("headline").plain.item() == 8 and table.plain.iloc[-1] == 1


def test_constant_features_are_degenerate():
    constant = np.ones((16, 3))
    assert covering.ratios(constant, constant).empty
    assert np.isnan(measure(constant, constant, 1.0)["displacement"])


def test_a_sketch_keeps_distances():
    points = np.maximum(RNG.standard_normal((6, 50_000)), 0).astype(np.float32)
    sketches = jax.jit(jax.vmap(layers.sketch))(points)
    assert sketches.shape == (6, 4096)
    np.testing.assert_allclose(distance.pdist(sketches), distance.pdist(points), rtol=0.04)
