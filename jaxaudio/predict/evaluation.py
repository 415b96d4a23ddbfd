"""Scores a trained run on new labelled clips or annotated recordings."""

import dataclasses
from collections.abc import Mapping

import numpy as np
import pandas as pd

from jaxaudio import parallel, stats
from jaxaudio.data import audio, copies, dataset, labels
from jaxaudio.data.prints import Print
from jaxaudio.detection import events, intervals, scoring
from jaxaudio.errors import UserError
from jaxaudio.predict import detect
from jaxaudio.run import config, job
from jaxaudio.run.decisions import Decision
from jaxaudio.run.finder import Finder
from jaxaudio.run.model import Model


@dataclasses.dataclass(frozen=True)
class Evaluation:
    """What `evaluate` found.

    Attributes:
        predictions: A row for each clip or window. Only those `counted` are in the scores.
        by_class: Precision and recall at the run's thresholds, and average precision.
        events: For annotated recordings, precision and recall of whole events.
        event_scores: Those of all classes together, with intervals.
    """

    predictions: pd.DataFrame
    accuracy: stats.Estimate
    by_class: pd.DataFrame
    events: pd.DataFrame | None
    notes: list[str]
    event_scores: dict[str, stats.Estimate]


def evaluate(
    model: Model, corpus: dataset.Corpus, channel: int | None = None, precision: float | None = None
) -> Evaluation:
    """Scores a run. If it has both, its detector hears recordings and its classifier clips."""
    options = detect.Options("events", precision=precision)
    model = model.answering(options.rows) if "annotated" in corpus.clips else model
    recipe, decision, channel = model.config, options.decision(model), model.channel(channel)
    corpus = _with_classes(corpus, model.classes).on_channel(channel)
    has_intervals = "annotated" in corpus.clips or (
        "start_s" in corpus.clips and not isinstance(model, Finder)
    )
    hop_s = recipe.data.hop_seconds if has_intervals else None
    if "annotated" in corpus.clips and not hop_s:  # The run learned from clips.
        recipe, hop_s = config.change(recipe, {"data.by_overlap": True}), recipe.data.clip_seconds
    examples = job.examples_of(recipe, corpus, hop_s)
    clips = examples.clips
    counted, notes = _fair(model, clips, corpus.prints())
    heard = _found(model, corpus.rows, channel) if examples.are_windows else {}
    if heard and isinstance(model, Finder):
        scores = _in_windows(clips, heard, len(model.classes))
    else:
        waves, firsts = examples.waves, range(0, len(examples.waves), model.batch)
        logits = np.concatenate(
            [*parallel.each(model.logits, (np.asarray(waves[i : i + model.batch]) for i in firsts))]
        )
        scores = decision.task.chances(decision.of_clips(logits, examples, np.arange(len(clips))))

    classes, cuts = np.array(model.classes), decision.thresholds
    predictions = clips[["path", "label"]].assign(
        start_s=clips.start / clips.sample_rate,
        end_s=clips.stop / clips.sample_rate,
        predicted=decision.labels(scores),
        score=scores.max(axis=1),
        counted=counted,
    )
    groups = dataset.connect(
        clips.get("group", clips.file), clips.file_digest.map(corpus.originals())
    )
    rows = predictions.assign(seed=0, fold=0, group=groups)[counted]
    truth = np.array([np.isin(classes, own) for own in clips.sounds[counted]])
    found = scores[counted] >= cuts
    by_class = _rates((truth & found).sum(axis=0), found.sum(axis=0), truth.sum(axis=0), classes)
    by_class["average_precision"] = stats.average_precision(truth, scores[counted])
    marked = corpus.rows[corpus.rows.file_digest.isin(clips.file_digest[counted])]
    by_event, event_scores = _events(decision, marked, heard) if heard else (None, {})
    return Evaluation(
        predictions,
        stats.estimate(rows)["accuracy"],
        by_class.loc[model.thresholds.index],
        by_event,
        examples.corpus.notes + notes,
        event_scores,
    )


def _with_classes(corpus: dataset.Corpus, classes: list[str]) -> dataset.Corpus:
    """Reads a label that is written just as one of the run's classes as that class."""
    rows = corpus.rows
    is_class = rows.written.isin({*classes} - {labels.BACKGROUND}) & (rows.sounds.map(len) != 1)
    sounds = rows.sounds.mask(is_class, rows.written.map(lambda label: (label,)))
    return corpus.changed(labels.assign(rows, sounds).assign(unsure=rows.unsure & ~is_class))


def _fair(
    model: Model, clips: pd.DataFrame, own_prints: Mapping[str, Print]
) -> tuple[pd.Series, list[str]]:
    """Returns which clips count: those of the run's classes and, if there are any, new to it."""
    own, notes = set(model.decision.names), []
    known = clips.sounds.map(lambda sounds: own.issuperset(sounds or [labels.BACKGROUND]))
    known |= ("start_s" in clips) & (clips.label == labels.BACKGROUND)
    if not known.all():
        strange = ", ".join(map(repr, clips.label[~known].unique()[:10]))
        notes.append(
            f"Left out, as the run has no such class: {(~known).sum()} clips of {strange}."
        )
    if not known.any():
        raise UserError(f"{notes[0]} Its classes are {', '.join(model.classes)}. Use those labels.")
    trained = model.trained_on
    originals = copies.originals({**model.run.prints, **own_prints})
    heard = clips.file_digest.map(originals).isin(trained.file_digest.map(originals).dropna())
    heard |= clips.file_digest.isin(trained.file_digest)
    heard |= clips.sound.isin(trained.get("sound", pd.Series()).dropna())
    heard = heard.groupby(clips.file_digest).transform("any") & known
    if not heard.any():
        return known, notes
    example = clips.path[heard].iloc[0]
    which = f"The run was trained on the sound of {heard.sum()} clips, such as {example}."
    if heard.equals(known):
        return known, [*notes, f"{which} That is all of them, so these scores are too high."]
    return known & ~heard, [*notes, f"{which} They are left out of the scores."]


def _found(model: Model, rows: pd.DataFrame, channel: int) -> dict[str, np.ndarray]:
    """Returns each recording's events, by its digest. A detector's are of any score."""
    found = {}
    for row in rows.drop_duplicates("file_digest").itertuples():
        with audio.naming(row.origin), audio.opened(row.file) as sound:
            if isinstance(model, Finder):
                found[row.file_digest] = model.events(sound, sound.blocks(), channel)
            else:
                options = detect.Options("events", channel=channel or None)
                found[row.file_digest] = np.concatenate([*detect.rows(model, sound, options)])
    return found


def _in_windows(clips: pd.DataFrame, found: Mapping[str, np.ndarray], classes: int) -> np.ndarray:
    scores = np.zeros((len(clips), classes))
    for (digest, _), own in clips.groupby(["file_digest", "channel"]):
        scores[own.index] = events.in_windows(
            found[digest], own.start.to_numpy(), own.stop.to_numpy(), classes
        )
    return scores


def _events(
    decision: Decision, rows: pd.DataFrame, found: Mapping[str, np.ndarray]
) -> tuple[pd.DataFrame, dict[str, stats.Estimate]]:
    """Returns the events' scores by class, and over all classes with their intervals."""
    each = rows.drop_duplicates("file_digest").set_index("file_digest")
    heard = pd.concat([pd.DataFrame(found[digest]).assign(stretch=digest) for digest in each.index])
    rates = each.sample_rate[heard.stretch].to_numpy()
    heard = heard.assign(
        start_s=heard.start / rates,
        end_s=heard.stop / rates,
        threshold=decision.thresholds[heard.label],
        label=np.array(decision.classes, object)[heard.label],
        seed=0,
    )
    marks = scoring.as_marks(rows).join(rows.file_digest.rename("stretch")).assign(seed=0)
    marks = marks[marks.unsure | marks.label.isin(decision.classes)]
    heard, marks = scoring.match(
        heard, marks.drop_duplicates(["stretch", "start_s", "end_s", "label"])
    )
    seconds = each.frames / each.sample_rate
    stretches = pd.DataFrame(
        {"stretch": each.index, "group": each.get("group", each.path), "seconds": seconds}
    )

    classes = [name for name in decision.classes if name != labels.BACKGROUND]
    counts = scoring.counted(heard, marks, ["label"]).reindex(classes, fill_value=0)
    counts = scoring.rates(pd.concat([counts, counts.sum().to_frame("(all)").T])).rename_axis(
        "class"
    )
    counts["false_per_hour"] = (counts.found - counts.right) * 3600 / seconds.sum()
    table = counts[["marked", "found", *intervals.METRICS]]
    return table, intervals.estimate(heard, marks, stretches, len(marks))


def _rates(
    right: np.ndarray, found: np.ndarray, marked: np.ndarray, names: np.ndarray
) -> pd.DataFrame:
    counts = pd.DataFrame({"marked": marked, "found": found}, pd.Index(names, name="class"))
    return counts.assign(precision=right / counts.found, recall=right / counts.marked)
