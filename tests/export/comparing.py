import numpy as np
import onnxruntime

from jaxaudio import api
from tests.cli.commands import jaxaudio
from third_party import export_benchmark


def assert_exports_what_predict_gives(run, recording, folder, *options):
    """Returns the export's metadata and its scores for a few windows of the recording."""
    file = folder / "a.onnx"
    assert jaxaudio("export", run, "--output", file, "--check-on", recording, *options) == 0
    about, samples = export_benchmark.described(file)
    waves = export_benchmark.windows([recording], int(about["sample_rate"]), samples, 6)
    waves = np.vstack([waves, 1e-3 * np.random.default_rng(0).standard_normal((1, samples), "f")])
    (scores,) = onnxruntime.InferenceSession(file).run(["scores"], {"samples": waves})
    wanted = export_benchmark.by_predict(api.load_run(run), waves, about, folder)
    listed = [threshold != "null" for threshold in about["thresholds"][1:-1].split(", ")]
    np.testing.assert_allclose(scores[:, listed], wanted[:, listed], rtol=0, atol=1e-4)
    return about, scores
