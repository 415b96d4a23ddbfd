"""Scores a trained run on new labelled clips or annotated recordings."""

import dataclasses
from collections.abc import Mapping

import numpy as np
import pandas as pd

from jaxaudio import parallel, stats
from jaxaudio.data import audio, copies, dataset, labels, windows
from jaxaudio.data.prints import Print
from jaxaudio.errors import UserError
from jaxaudio.predict import detect
from jaxaudio.run import config, job
from jaxaudio.run.classifier import Classifier

_LEAST_OVERLAP = 0.5


@dataclasses.dataclass(frozen=True)
class Evaluation:
    """What `evaluate` found.

    Attributes:
        predictions: A row for each clip or window. Only those `counted` are in the scores.
        by_class: Precision and recall at the run's thresholds, and average precision.
        events: For annotated recordings, precision and recall of whole events.
    """

    predictions: pd.DataFrame
    accuracy: stats.Estimate
    by_class: pd.DataFrame
    events: pd.DataFrame | None
    notes: list[str]


def evaluate(model: Classifier, corpus: dataset.Corpus, channel: int | None = None) -> Evaluation:
    recipe, decision, channel = model.config, model.decision, model.channel(channel)
    corpus = _with_classes(corpus, model.classes).on_channel(channel)
    hop_s = recipe.data.hop_seconds if "start_s" in corpus.clips else None
    if "annotated" in corpus.clips and not hop_s:  # The run learned from clips.
        recipe, hop_s = config.change(recipe, {"data.by_overlap": True}), recipe.data.clip_seconds
    examples = job.examples_of(recipe, corpus, hop_s)
    clips, waves = examples.clips, examples.waves
    parts = (np.asarray(waves[i : i + model.batch]) for i in range(0, len(waves), model.batch))
    logits = np.concatenate([*parallel.each(model.logits, parts)])
    scores = decision.task.chances(decision.of_clips(logits, examples, np.arange(len(clips))))

    counted, notes = _fair(model, clips, corpus.prints())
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
    return Evaluation(
        predictions,
        stats.estimate(rows)["accuracy"],
        by_class.loc[model.thresholds.index],
        _events(model, marked, channel) if examples.are_windows else None,
        examples.corpus.notes + notes,
    )


def matches(marked: np.ndarray, found: np.ndarray) -> int:
    """Counts the found intervals that share half their union with a marked one.

    The found ones must not overlap.
    """
    if not (len(marked) and len(found)):
        return 0
    found = found[found[:, 0].argsort()]
    # To share half, it must hold the marked one's middle.
    nearest = np.maximum(np.searchsorted(found[:, 0], marked.mean(axis=1), "right") - 1, 0)
    starts, stops = np.stack([marked, found[nearest]]).T
    shared, union = stops.min(1) - starts.max(1), stops.max(1) - starts.min(1)
    is_point = marked[:, 1] - marked[:, 0] <= 1
    return len({*nearest[(shared >= _LEAST_OVERLAP * union) | (is_point & (shared > 0))]})


def _with_classes(corpus: dataset.Corpus, classes: list[str]) -> dataset.Corpus:
    """Reads a label that is written just as one of the run's classes as that class."""
    rows = corpus.rows
    is_class = rows.written.isin({*classes} - {labels.BACKGROUND}) & (rows.sounds.map(len) != 1)
    sounds = rows.sounds.mask(is_class, rows.written.map(lambda label: (label,)))
    return corpus.changed(labels.assign(rows, sounds).assign(unsure=rows.unsure & ~is_class))


def _fair(
    model: Classifier, clips: pd.DataFrame, own_prints: Mapping[str, Print]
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
    # With a split column, no network was trained on the test clips.
    sides = model.run.splits
    trained = model.run.data[model.run.data["clip"].isin(sides["clip"][sides.side == "train"])]
    originals = copies.originals({**model.run.prints, **own_prints})
    heard = clips.file_digest.map(originals).isin(trained.file_digest.map(originals))
    heard |= clips.sound.isin(trained.get("sound", pd.Series()).dropna())
    heard = heard.groupby(clips.file_digest).transform("any") & known
    if not heard.any():
        return known, notes
    example = clips.path[heard].iloc[0]
    which = f"The run was trained on the sound of {heard.sum()} clips, such as {example}."
    if heard.equals(known):
        return known, [*notes, f"{which} That is all of them, so these scores are too high."]
    return known & ~heard, [*notes, f"{which} They are left out of the scores."]


def _events(model: Classifier, marked: pd.DataFrame, channel: int) -> pd.DataFrame:
    counts = pd.DataFrame(0, model.thresholds.index, ["right", "found", "marked"])
    for _, rows in marked.groupby("file_digest"):
        with audio.opened(rows.file.iloc[0]) as sound:
            options = detect.Options("events", channel=channel or None)
            events = np.concatenate([*detect.rows(model, sound, options)])
        each = rows.explode("sounds").drop_duplicates(["start", "stop", "sounds"])
        for name in counts.index:
            own, true = (
                events[events["label"] == model.classes.index(name)],
                each[each.sounds == name],
            )
            # Nobody knows whether an event that lies only on an unsure stretch is right.
            own = own[windows.overlap(own, true) | ~windows.overlap(own, rows[rows.unsure])]
            found = np.column_stack([own["start"], own["stop"]])
            right = matches(true[["start", "stop"]].to_numpy(), found)
            counts.loc[name] += [right, len(own), len(true)]
    counts = pd.concat([counts, counts.sum().to_frame("(all)").T])
    hits, found, total = counts.to_numpy().T
    return _rates(hits, found, total, counts.index.to_numpy())


def _rates(
    right: np.ndarray, found: np.ndarray, marked: np.ndarray, names: np.ndarray
) -> pd.DataFrame:
    counts = pd.DataFrame({"marked": marked, "found": found}, pd.Index(names, name="class"))
    return counts.assign(precision=right / counts.found, recall=right / counts.marked)
