"""The pages of `inspect` and `saliency`: a data set's examples, and a prediction's evidence."""

from typing import Any

import numpy as np

from jaxaudio.data.inspection import Inspection
from jaxaudio.predict.saliency import Saliency
from jaxaudio.report import excerpts, media, templates


def inspection(found: Inspection) -> str:
    shuffled = found.clips.sample(frac=1, random_state=0)
    chosen = shuffled.groupby("label").head(excerpts.per_class(len(found.classes)))
    examples: dict[str, list[dict[str, Any]]] = {label: [] for label in sorted({*chosen.label})}
    for row, example in excerpts.examples(chosen.assign(caption="")):
        examples[row.label].append(example)
    return templates.render("inspection", title=found.name, found=found, examples=examples)


def saliency(path: str, sentence: str, found: Saliency, wave: np.ndarray, start_s: float) -> str:
    rate = round(2 * found.edges_hz[-1])
    return templates.render(
        "saliency",
        title=path,
        sentence=sentence,
        picture=media.evidence(wave, rate, start_s + found.edges_s, found.edges_hz, found.evidence),
        sounds=media.sounds(wave, rate),
    )
