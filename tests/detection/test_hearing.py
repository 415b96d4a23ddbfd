"""The ear along a recording, and what is measured of a call."""

import numpy as np
import pytest
import soxr

from jaxaudio.detection import cleaning, hearing, matching
from jaxaudio.detection.cleaning import Analysis

GRID = hearing.Grid(2000, 32, 0.0, "ear1")


def sweep(samples=1500):
    cycles = np.linspace(0.1, 0.15, samples)
    return (np.sin(2 * np.pi * cycles.cumsum()) * np.hanning(samples)).astype("f")


def test_a_moment_sounds_the_same_wherever_it_falls_among_the_chunks():
    rng = np.random.default_rng(0)
    wave = 0.03 * rng.standard_normal(300 * GRID.step, "f")
    for start in rng.integers(len(wave) - 1500, size=20):
        wave[start:][:1500] += rng.uniform(0.1, 3) * sweep()

    def heard(wave, parts):
        chunks = hearing.along(GRID, np.array_split(wave[:, None], parts), 2000, 0)
        return np.concatenate([own.features[hearing.MARGIN : -hearing.MARGIN] for own in chunks])

    whole, later = heard(wave, 1), heard(wave[50 * GRID.step :], 17)
    assert (len(whole), len(later)) == (300, 250)
    differences = np.abs(whole[70:].astype("f") - later[20:]).mean(axis=1)
    assert differences.max() < 0.02 * np.abs(whole).astype("f").mean()


@pytest.mark.parametrize("rate", [1500, 2177, 3000])
def test_a_near_rate_is_heard_as_it_is_and_sounds_as_if_resampled(rate, monkeypatch):
    rng = np.random.default_rng(0)
    wave = 0.03 * rng.standard_normal(300 * GRID.step, "f")
    for start in rng.integers(len(wave) - 1500, size=20):
        wave[start:][:1500] += rng.uniform(0.1, 3) * sweep()
    given = soxr.resample(soxr.resample(wave, 2000, 1300), 1300, rate)[
        :, None
    ]  # Far below any top.

    def heard():
        chunks = hearing.along(GRID, np.array_split(given, 7), rate, 0)
        inner = slice(hearing.MARGIN * 4, -hearing.MARGIN * 4)
        return np.concatenate([own.contrast[inner, :80] for own in chunks])

    with monkeypatch.context() as patch:
        patch.setattr(soxr, "ResampleStream", None)
        got = heard()
    monkeypatch.setattr(hearing, "_NEAR", 1.0)
    want = heard()
    assert abs(len(got) - len(want)) <= 4
    assert np.corrcoef(got[:1200].ravel(), want[:1200].ravel())[0, 1] > 0.995


def test_a_class_has_the_band_of_its_calls_and_not_of_what_sang_with_them():
    rng, clips = np.random.default_rng(0), []
    for _ in range(5):
        wave = 0.05 * rng.standard_normal(3000, "f")
        wave[700:2200] += 0.5 * sweep()
        wave[rng.integers(2500) :][:500] += np.sin(2.4 * np.arange(500)) * np.hanning(500)
        clips.append(Analysis(wave, 256))
    band = cleaning.band_of([clip.excess(0, 3000) for clip in clips])
    cycles = np.flatnonzero(band) / 256
    assert 0.06 < cycles.min() < 0.11 and 0.14 < cycles.max() < 0.2

    ((start, stop),) = cleaning.active(clips[0], band, pause=256)
    assert start == pytest.approx(800, abs=300) and stop == pytest.approx(2100, abs=300)
    (call,) = cleaning.take(clips[0], band, [(700, 2200)])
    assert np.corrcoef(call.clean, sweep())[0, 1] > 0.98


def test_a_steady_sound_has_no_band_and_is_taken_whole():
    clips = [
        Analysis(wave, 256) for wave in np.random.default_rng(0).standard_normal((5, 9000), "f")
    ]
    assert cleaning.band_of([clip.excess(0, 9000) for clip in clips]) is None


@pytest.mark.parametrize("length", [4, 9])
def test_a_templates_fit_is_pearsons_correlation(length):
    rng = np.random.default_rng(0)
    contrast, shape = 10 * rng.random((60, 96), "f"), rng.standard_normal((length, 7), "f")
    shape = (shape - shape.mean()) / np.linalg.norm(shape - shape.mean())
    other = matching.Template(0, np.ones((30, 2), "f"), 0)
    _, got = matching.correlations([other, matching.Template(0, shape, 20)], contrast)
    stretches = (contrast[first : first + length, 20:27] for first in range(60 - length))
    want = [np.corrcoef(own.ravel(), shape.ravel())[0, 1] for own in stretches]
    np.testing.assert_allclose(got[length // 2 :][: len(want)], want, atol=1e-3)
