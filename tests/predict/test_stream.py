import numpy as np
import pytest
from scipy import ndimage
from scipy.special import expit

from jaxaudio import tasks
from jaxaudio.predict import detect, stream
from jaxaudio.run.decisions import Decision


@pytest.mark.parametrize("seed", range(40))
def test_streaming_gives_the_windows_of_the_whole_file(seed):
    rng = np.random.default_rng(seed)
    wave, length = np.arange(rng.integers(1, 3000), dtype="f"), int(rng.integers(2, 400))
    hop = float(rng.uniform(1, 1.3 * length))
    parts = np.split(wave, np.unique(rng.integers(0, len(wave), 9)))
    blocks = stream.windows(parts, length=length, hop=hop, batch=int(rng.integers(1, 6)))
    starts, stops, waves = map(np.concatenate, zip(*blocks, strict=True))
    want = [round(k * hop) for k in range(3000) if round(k * hop) + length <= len(wave)]
    if not want or (len(wave) - want[-1] > 1.01 * length and round(len(want) * hop) < len(wave)):
        want.append(max(len(wave) - length, 0))
    assert starts.tolist() == want
    np.testing.assert_array_equal(waves, [wave[a:b] for a, b in zip(starts, stops, strict=True)])


def test_times_are_exact_after_ten_hours_of_hops_that_are_no_whole_samples():
    parts = (np.zeros(2**18, "f") for _ in range(10 * 3600 * 441 // 2**18 + 1))
    starts = np.concatenate(
        [b.starts for b in stream.windows(parts, length=9, hop=4.1 * 441, batch=64)]
    )
    assert starts[8780] == 8780 * 41 * 441 // 10


@pytest.mark.parametrize("seed", range(5))
def test_events_are_the_runs_of_the_whole_file_however_it_is_cut(seed):
    rng = np.random.default_rng(seed)
    scores, starts = rng.random((200, 3), "f"), 10 * np.arange(200)
    cuts = np.split(np.arange(200), np.unique(rng.integers(1, 200, 30)))
    blocks = [stream.Block(starts[part], starts[part] + 10, scores[part]) for part in cuts]
    parts = [detect.detections(block, np.array([0.3, 0.8, np.inf])) for block in blocks]
    want = [
        (10 * run.start, 10 * run.stop, label, scores[run, label].max(), True)
        for label, cut in enumerate([0.3, 0.8])
        for (run,) in ndimage.find_objects(ndimage.label(scores[:, label] >= cut)[0])
    ]
    assert sorted(np.concatenate([*detect.events(parts, gap=2.0)]).tolist()) == sorted(want)


@pytest.mark.parametrize("seed", range(10))
def test_smoothing_in_blocks_is_that_of_the_whole_file(seed):
    rng = np.random.default_rng(seed)
    count, span = rng.integers(1, 60), 1 + 2 * rng.integers(0, 6)
    logits, starts = rng.standard_normal((count, 2)), np.arange(count)
    cuts = np.split(starts, np.unique(rng.integers(0, count, 12)))
    blocks = [stream.Block(part, part + 1, logits[part]) for part in cuts if len(part)]
    decision = Decision(tasks.SeveralLabels(), ["a", "b"], np.zeros(2), True, float(span))
    got = [*map(np.concatenate, zip(*detect.chances(blocks, decision, 1.0), strict=True))]
    padded = np.pad(logits, ((span // 2, span // 2), (0, 0)), mode="edge")
    want = [np.median(padded[i : i + span], axis=0) for i in starts]
    assert got[0].tolist() == starts.tolist()
    np.testing.assert_allclose(got[2], expit(want))
