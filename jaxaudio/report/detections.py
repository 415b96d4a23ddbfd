"""The page that `predict` writes, for a first look at a batch's detections."""

from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from jaxaudio.predict import detect, formats, identity
from jaxaudio.predict.batch import Problem
from jaxaudio.report import excerpts, templates
from jaxaudio.run.model import Model
from jaxaudio.storage.detections import Record


def page(
    model: Model,
    record: Record,
    options: detect.Options,
    problems: Sequence[Problem],
    left_out: Mapping[str, list[str]],
) -> tuple[str, int]:
    """Returns a page of each class's top and borderline rows, and how many rows are detections."""
    decision = options.decision(model)
    cuts = pd.Series(decision.thresholds, model.classes)[model.thresholds.index]
    each = excerpts.per_class(2 * len(cuts))
    counts, kept = pd.Series(0, cuts.index), pd.DataFrame()
    for rows in formats.tables(record, model.decision.names):
        rows = rows[rows.label.isin(cuts.index)]
        margin = rows.score - cuts[rows.label].to_numpy()
        counts = counts.add(rows.label[margin >= 0].value_counts(), fill_value=0)
        heard = (record.recordings[number] for number in rows.recording.unique())
        playable = {own.number: own.location for own in heard if identity.is_in_place(record, own)}
        rows = rows.assign(doubt=margin.abs(), file=rows.recording.map(playable))
        kept = pd.concat([kept, rows.dropna(subset="file")], ignore_index=True)
        kept = pd.concat(_candidates(kept, each))

    examples: dict[str, dict[str, list[dict[str, Any]]]] = {label: {} for label in cuts.index}
    if len(kept):
        top, near = _candidates(kept, each)
        chosen = pd.concat([top.assign(kind="Top"), near.assign(kind="Borderline")])
        captions = chosen.score.map("Score {:.3f}".format)
        chosen = chosen.assign(caption=captions, channel=model.channel(options.channel))
        for row, example in excerpts.examples(chosen):
            examples[row.label].setdefault(row.kind, []).append(example)
    html = templates.render(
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
    return html, int(counts.sum())


def _candidates(rows: pd.DataFrame, each: int) -> tuple[pd.DataFrame, pd.DataFrame]:
    top = rows.sort_values("score", ascending=False, kind="stable").groupby("label").head(each)
    return top, rows.drop(top.index).sort_values("doubt", kind="stable").groupby("label").head(each)
