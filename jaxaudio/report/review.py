"""Pages for listening: a batch's detections, a data set's examples, and a prediction's evidence."""

import contextlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from jaxaudio.data import audio
from jaxaudio.data.inspection import Inspection
from jaxaudio.errors import UserError
from jaxaudio.predict import detect
from jaxaudio.predict.batch import Done, Problem
from jaxaudio.predict.ensemble import Ensemble
from jaxaudio.predict.saliency import Saliency
from jaxaudio.report import media, page

_MOST_EXAMPLES, _PER_ROW = 120, 3  # On a page, which must stay small enough to open.
_SECONDS, _MOST_SAMPLES, _LEAST_SAMPLES = 10, 2**20, 16_000


def html(
    model: Ensemble, done: Sequence[Done], options: detect.Options, problems: Sequence[Problem]
) -> str:
    """Each class's rows with the highest scores, and those nearest to its threshold."""
    cuts = pd.Series(detect.thresholds(model, options), model.classes)[model.thresholds.index]
    each = _per_class(2 * len(cuts))
    counts, kept = pd.Series(0, cuts.index), pd.DataFrame()
    for number, one in enumerate(done):
        for rows in one.tables(detect.names(model)):
            rows = rows[rows.label.isin(cuts.index)]
            margin = rows.score - cuts[rows.label].to_numpy()
            counts = counts.add(rows.label[margin >= 0].value_counts(), fill_value=0)
            kept = pd.concat(
                [kept, rows.assign(number=number, doubt=margin.abs())], ignore_index=True
            )
            top, near = _candidates(kept, each)
            kept = pd.concat([top, near])

    def examples(rows: pd.DataFrame, label: str) -> list[dict[str, Any]]:
        shown = []
        for row in rows[rows.label == label].itertuples():
            file, rate = done[row.number].file, done[row.number].header.sample_rate
            span = round(row.start_s * rate), round(row.end_s * rate)
            shown += _example(file, rate, *span, row.path, f"Score {row.score:.3f}")
        return shown

    kinds = (
        dict(zip(("Top", "Borderline"), _candidates(kept, each), strict=True)) if len(kept) else {}
    )
    return page.render(
        "review",
        title=model.run.manifest["data"],
        recordings=len(done),
        caveats=model.caveats(),
        unit="Events" if options.rows == "events" else "Windows",
        cuts=cuts,
        counts=counts.astype(int),
        examples={
            label: {k: examples(rows, label) for k, rows in kinds.items()} for label in cuts.index
        },
        problems=problems,
    )


def inspection(found: Inspection) -> str:
    chosen = (
        found.clips.sample(frac=1, random_state=0)
        .groupby("label")
        .head(_per_class(len(found.classes)))
    )
    examples = {
        label: [
            example
            for clip in rows.itertuples()
            for example in _example(
                clip.file, clip.sample_rate, clip.start, clip.stop, clip.path, ""
            )
        ]
        for label, rows in chosen.groupby("label")
    }
    return page.render("inspection", title=found.name, found=found, examples=examples)


def saliency(path: str, sentence: str, found: Saliency, wave: np.ndarray, start_s: float) -> str:
    rate = round(2 * found.edges_hz[-1])
    return page.render(
        "saliency",
        title=path,
        sentence=sentence,
        picture=media.evidence(wave, rate, start_s + found.edges_s, found.edges_hz, found.evidence),
        sounds=media.sounds(wave, rate),
    )


def _per_class(rows: int) -> int:
    return int(np.clip(_MOST_EXAMPLES // max(rows, 1), 1, _PER_ROW))


def _candidates(rows: pd.DataFrame, each: int) -> tuple[pd.DataFrame, pd.DataFrame]:
    top = rows.sort_values("score", ascending=False, kind="stable").groupby("label").head(each)
    return top, rows.drop(top.index).sort_values("doubt", kind="stable").groupby("label").head(each)


def _example(
    file: Path, rate: int, start: int, stop: int, path: str, caption: str
) -> list[dict[str, Any]]:
    """A stretch's first seconds, with more around a short one. Nothing if the file is gone."""
    stop = min(stop, start + min(_SECONDS * rate, _MOST_SAMPLES))
    margin = max(_LEAST_SAMPLES - (stop - start), 0) // 2
    first = max(start - margin, 0)
    with contextlib.suppress(UserError):
        wave = audio.read(file, first, stop + margin)
        marked = ((start - first) / rate, (stop - first) / rate) if margin else None
        picture = media.spectrogram(wave, rate, marked)
        place = f"{path}, from {start / rate:.3f} s" if start else path
        return [
            {
                "spectrogram": picture,
                "sounds": media.sounds(wave, rate),
                "place": place,
                "caption": caption,
            }
        ]
    return []
