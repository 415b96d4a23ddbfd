"""Pages for listening: a batch's detections, a data set's examples, and a prediction's evidence."""

import contextlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from jaxaudio.data import audio, channels, dataset
from jaxaudio.data.inspection import Inspection
from jaxaudio.errors import UserError
from jaxaudio.predict import detect, formats, identity
from jaxaudio.predict.batch import Problem
from jaxaudio.predict.saliency import Saliency
from jaxaudio.report import media, templates
from jaxaudio.run.model import Model
from jaxaudio.storage.detections import Record

_MOST_EXAMPLES, _PER_ROW = 120, 3  # On a page, which must stay small enough to open.
_SECONDS, _MOST_SAMPLES, _LEAST_SAMPLES = 10, 2**20, 16_000


def html(
    model: Model,
    record: Record,
    options: detect.Options,
    problems: Sequence[Problem],
    left_out: Mapping[str, list[str]],
) -> str:
    """Returns a page of each class's rows with the highest scores, and nearest to its threshold."""
    decision = options.decision(model)
    cuts = pd.Series(decision.thresholds, model.classes)[model.thresholds.index]
    each = _per_class(2 * len(cuts))
    counts, kept = pd.Series(0, cuts.index), pd.DataFrame()
    for recording in record.recordings.values():
        can_be_played = identity.is_in_place(record, recording)
        for stored in record.rows(recording):
            rows = formats.table(stored, vars(recording), model.decision.names)[formats.COLUMNS]
            rows = rows.assign(start=stored["start"], stop=stored["stop"], file=recording.location)
            rows = rows[rows.label.isin(cuts.index)]
            margin = rows.score - cuts[rows.label].to_numpy()
            counts = counts.add(rows.label[margin >= 0].value_counts(), fill_value=0)
            if can_be_played:
                kept = pd.concat([kept, rows.assign(doubt=margin.abs())], ignore_index=True)
                kept = pd.concat(_candidates(kept, each))

    examples: dict[str, dict[str, list[dict[str, Any]]]] = {label: {} for label in cuts.index}
    if len(kept):
        top, near = _candidates(kept, each)
        chosen = pd.concat([top.assign(kind="Top"), near.assign(kind="Borderline")])
        captions = chosen.score.map("Score {:.3f}".format)
        chosen = chosen.assign(caption=captions, channel=model.channel(options.channel))
        for row, example in _examples(chosen):
            examples[row.label].setdefault(row.kind, []).append(example)
    return templates.render(
        "review",
        title=model.run.manifest["data"],
        recordings=len(record.recordings),
        caveats=model.caveats(),
        unit="Events" if options.rows == "events" else "Windows",
        cuts=cuts,
        counts=counts.astype(int),
        examples=examples,
        problems=problems,
        left_out=left_out,
    )


def inspection(found: Inspection) -> str:
    shuffled = found.clips.sample(frac=1, random_state=0)
    chosen = shuffled.groupby("label").head(_per_class(len(found.classes)))
    examples: dict[str, list[dict[str, Any]]] = {label: [] for label in sorted({*chosen.label})}
    for row, example in _examples(chosen.assign(caption="")):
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


def _per_class(rows: int) -> int:
    return int(np.clip(_MOST_EXAMPLES // max(rows, 1), 1, _PER_ROW))


def _candidates(rows: pd.DataFrame, each: int) -> tuple[pd.DataFrame, pd.DataFrame]:
    top = rows.sort_values("score", ascending=False, kind="stable").groupby("label").head(each)
    return top, rows.drop(top.index).sort_values("doubt", kind="stable").groupby("label").head(each)


def _examples(chosen: pd.DataFrame) -> list[tuple[Any, dict[str, Any]]]:
    """Returns rows with their pictures and sounds, in order, unless their file cannot be read.

    A row has `file`, `channel`, `start`, `stop`, `path` and `caption`.
    """
    found = []
    for rows in dataset.by_file(chosen.reset_index(drop=True)):
        with contextlib.suppress(UserError), audio.opened(Path(rows[0].file)) as sound:
            spans = [_shown(row, sound.sample_rate) for row in rows]
            for place, samples in sound.stretches(spans):
                wave = channels.mono(samples, rows[place].channel)
                found.append(
                    (rows[place], _example(rows[place], wave, spans[place][0], sound.sample_rate))
                )
    return sorted(found, key=lambda pair: pair[0].Index)


def _shown(row: Any, rate: int) -> audio.Span:
    """Returns a stretch's first seconds, with more around a short one."""
    stop = min(row.stop, row.start + min(_SECONDS * rate, _MOST_SAMPLES))
    margin = max(_LEAST_SAMPLES - (stop - row.start), 0) // 2
    return max(row.start - margin, 0), stop + margin


def _example(row: Any, wave: np.ndarray, first: int, rate: int) -> dict[str, Any]:
    is_short = row.stop - row.start < _LEAST_SAMPLES
    marked = ((row.start - first) / rate, (row.stop - first) / rate) if is_short else None
    return {
        "spectrogram": media.spectrogram(wave, rate, marked),
        "sounds": media.sounds(wave, rate),
        "place": f"{row.path}, from {row.start / rate:.3f} s" if row.start else row.path,
        "caption": row.caption,
    }
