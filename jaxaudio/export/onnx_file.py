"""Makes a run's ONNX file, and checks it against the run before it is written."""

import functools
import json
from collections.abc import Sequence
from importlib import metadata
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import onnx
import onnxruntime

from jaxaudio.errors import UserError
from jaxaudio.export import examples, rules, scoring, translation
from jaxaudio.frontends.pretrained import Pretrained
from jaxaudio.run.classifier import Classifier
from jaxaudio.run.finder import Finder
from jaxaudio.storage import files

_TOLERANCE = 1e-3
# Rounding can move the end of an event by one place, and so change its score. That is rare.
_MOST_JUMPS = 0.1
_MOST_PLACES = 2048  # Of a detector's stretch. Its memory grows with their square.


class Exported(NamedTuple):
    """What was written, and by how much each checked clip's scores differed from the run's."""

    samples: int
    labels: list[str]
    differences: np.ndarray
    checked_on: str


def write(
    run: Classifier | Finder,
    output: Path,
    detector: bool,
    seconds: float | None,
    audio: Sequence[Path],
) -> Exported:
    """Writes the part of a run that gives `predict` its windows, or else its `detector`.

    `seconds` is a detector's length of input, and `audio` is what to check the export on.
    """
    files.check_new(output)
    model: Any = run.answering("events" if detector else "windows")
    if detector and not isinstance(model, Finder):
        raise UserError("This run has no detector. Leave out --detector.")
    samples = _samples(model, seconds)
    recordings, checked_on = examples.files(model, audio)
    waves = examples.waves(model, recordings, samples)
    content = _model(model, samples).SerializeToString()

    session = onnxruntime.InferenceSession(content, providers=["CPUExecutionProvider"])
    (scores,) = session.run(None, {translation.INPUT: waves})
    differences = np.abs(scores - scoring.predicted(model, waves)).max(axis=1)
    may_jump = isinstance(model, Finder) or model.finder
    wrong = np.mean(~(differences <= _TOLERANCE))
    if wrong > (_MOST_JUMPS if may_jump else 0) or np.isnan(scores).any():
        raise UserError(
            f"The export of {_parts(model)} differs from the run by up to {differences.max():.2g}, "
            "so it was not written. Use jaxaudio predict for this run."
        )
    files.write(output, content)
    return Exported(samples, model.classes, differences, checked_on)


def _samples(model: Classifier | Finder, seconds: float | None) -> int:
    if not isinstance(model, Finder):
        if seconds is not None:
            raise UserError(
                "--seconds is for a detector, and a classifier takes the length that it was "
                "trained on. Leave it out, or add --detector if this run has one."
            )
        return model.samples
    place_s, usual = model.detector.grid.place_s, model.config.data.clip_seconds
    least, most = place_s, max(_MOST_PLACES * place_s, usual)
    if seconds is not None and not least <= seconds <= most:
        raise UserError(f"--seconds is {seconds:g}. Set it between {least:.3g} and {most:.3g}.")
    return round((seconds or usual) * model.config.data.sample_rate)


def _model(model: Classifier | Finder, samples: int) -> onnx.ModelProto:
    if isinstance(model, Classifier) and isinstance(model.frontends[0], Pretrained):
        raise UserError(
            "A run on a pretrained front end, such as Perch or BirdNET, cannot be exported, since "
            "that network is not part of it. Train with --config=quick, which can."
        )
    try:
        made = translation.model(functools.partial(scoring.traced, model), samples)
    except rules.Unsupported as error:
        raise UserError(
            f"Cannot export {_parts(model)}, since it uses {error}. These configs can be "
            "exported: default, quick, scratch, raw, thesis_raw and thesis_mel."
        ) from error
    made.producer_name, made.producer_version = "jaxaudio", metadata.version("jaxaudio")
    thresholds = [own if np.isfinite(own) else None for own in model.decision.thresholds.tolist()]
    about = {
        "labels": json.dumps(model.classes),
        "sample_rate": str(model.config.data.sample_rate),
        "thresholds": json.dumps(thresholds),
        "kind": "detector" if isinstance(model, Finder) else "classifier",
        "smoothing_s": str(model.decision.smoothing_s),
        "version": made.producer_version,
    }
    onnx.helper.set_model_props(made, about)
    return made


def _parts(model: Classifier | Finder) -> str:
    if isinstance(model, Finder):
        return "the detector"
    frontend, network = model.config.frontend.name, model.config.model.name
    return f"a run with the front end {frontend} and the model {network}"
