import numpy as np
import pytest
from scipy import ndimage, signal

from jaxaudio.detection import events, head, peaks
from jaxaudio.predict import finding, stream


def answers(calls, places=200, classes=2):
    """What a head would say if it had learned its targets exactly."""
    rows = np.array(calls, head.CALL)
    said, _ = head.targets({name: rows[name] for name in rows.dtype.names}, places, classes)
    return np.dstack([*np.nan_to_num(said), np.full((places, classes), np.nan)])


def test_calls_come_back_from_their_targets_even_if_they_touch_overlap_or_end_the_recording():
    calls = [(0, 9, 0), (20, 36, 0), (30, 130, 1), (36, 44, 0), (190, 200, 0)]
    found = events.of_answers(answers([(*call, 0.2, 0.7, True) for call in calls]))
    found = np.sort(found, order="start")
    assert found["label"].tolist() == [label for *_, label in calls]
    np.testing.assert_allclose(found[["start", "stop"]].tolist(), np.array(calls)[:, :2], atol=4)
    np.testing.assert_allclose(found[["score", "low", "high"]].tolist(), [(1, 0.2, 0.7)] * 5, 0.05)


@pytest.mark.parametrize("seed", range(10))
def test_peaks_and_their_prominences_are_scipys(seed):
    curve = np.random.default_rng(seed).integers(0, 6, 300).repeat(1 + seed % 3) / 5
    curve[[0, -1]] = 0
    want, shapes = signal.find_peaks(curve, height=0.3, prominence=0)
    assert peaks.tops(curve, 0.3).tolist() == want.tolist()
    np.testing.assert_allclose(peaks.prominences(curve, want), shapes["prominences"])


def test_nothing_is_taught_where_a_call_is_not_sure():
    rows = [(0, 8, head.ANY, 0, 1, False), (2, 4, 0, 0, 1, True), (10, 12, 1, 0, 1, False)]
    rows = np.array(rows, head.CALL)
    _, counts = head.targets({name: rows[name] for name in rows.dtype.names}, 14, 2)
    assert [np.flatnonzero(own == 0).tolist() for own in np.transpose(counts)] == [
        [0, 1, 4, 5, 6, 7],
        [0, 1, 2, 3, 4, 5, 6, 7, 10, 11],
    ]


@pytest.mark.parametrize("seed", range(10))
def test_a_stream_finds_the_events_of_the_whole_however_it_is_cut(seed):
    rng = np.random.default_rng(seed)
    said = rng.random((900, 2, 5))
    chances = ndimage.gaussian_filter1d(1.0 * (rng.random((900, 2)) < 0.015), 3, axis=0) * 5
    said[..., 0] = said[..., 1] = chances.clip(0, 1) * (chances > 0.01)
    collector = events.Stream()
    for part in np.split(said, np.sort(rng.integers(1, 900, 12))):
        collector.add(part)
    want = np.sort(events.of_answers(said), order=["start", "label"])
    assert len(want) > 5
    np.testing.assert_allclose(collector.events().tolist(), want.tolist(), atol=1e-6)


@pytest.mark.parametrize("seed", range(20))
def test_windows_lie_as_a_classifiers_do_and_have_the_events_that_half_fill_them(seed):
    rng = np.random.default_rng(seed)
    frames, length, hop = int(rng.integers(1, 400)), int(rng.integers(1, 60)), rng.uniform(1, 80)
    found = np.zeros(12, events.EVENT)
    found["start"], found["label"] = rng.integers(frames, size=12), rng.integers(2, size=12)
    found["stop"], found["score"] = found["start"] + rng.integers(1, 70, 12), rng.random(12)
    (block,) = finding.windows(found, 2, frames, length, hop)
    cut = stream.windows([np.zeros(frames, "f")], length=length, hop=hop, batch=7)
    assert block.starts.tolist() == np.concatenate([own.starts for own in cut]).tolist()
    for start, stop, scores in zip(*block, strict=True):
        shared = np.minimum(found["stop"], stop) - np.maximum(found["start"], start)
        inside = found[2 * shared >= np.minimum(found["stop"] - found["start"], stop - start)]
        assert [*scores] == [inside["score"][inside["label"] == c].max(initial=0) for c in (0, 1)]
