"""Looks through a data set for what would spoil a run, or flatter it."""

import dataclasses
from collections.abc import Iterator
from typing import Any

import pandas as pd
from scipy import stats

from jaxaudio import parallel
from jaxaudio.data import audio, copies, dataset, measuring, prints, recorders
from jaxaudio.data.sources import Listing
from jaxaudio.errors import UserError

_CLIPPED = 1e-3  # Of the samples. A normalised clip has a few at full scale.
_GIVES_AWAY, _LEVEL = 0.5, 0.01


@dataclasses.dataclass(frozen=True)
class Inspection:
    """What is in a data set.

    Attributes:
        clips: The measured clips that can be read, with their `sound` and `recorder`.
        classes: By label: how many clips are listed, and the readable ones' groups, lengths, rates.
        problems: `path` and `problem`.
        left_out: Every file that is not used, by the reason.
    """

    name: str
    clips: pd.DataFrame
    classes: pd.DataFrame
    problems: pd.DataFrame
    notes: list[str]
    left_out: dict[str, list[str]]

    @property
    def unit(self) -> str:
        return "marks" if "annotated" in self.clips else "clips"


def inspect(listing: Listing) -> Inspection:
    listed = listing.clips[~listing.clips.unsure]
    clips, faults = measuring.try_to_measure(listed)
    notes = listing.notes + measuring.remarks(clips.assign(problem=None))  # Those come below.
    found: dict[Any, tuple[Any, ...]] = {}
    for own in parallel.each(_survey, dataset.by_file(clips)):
        found |= own
    fields = ["sound", "clipped", "recorder", "doubt", "unreadable"]
    clips = clips.join(pd.DataFrame(found.values(), [*found], fields))
    faults = pd.concat([faults, clips.unreadable.dropna()])
    clips = clips[clips.unreadable.isna()]
    problems = [*zip(listed.path[faults.index], faults, strict=True), *_problems(clips)]
    if listed.label.nunique() == 1 and "annotated" not in listed:
        problem = (
            f"is of {listed.label.iloc[0]!r}, the only class. To train, add another class, or "
            "give --background."
        )
        problems.append((listed.path.iloc[0], problem))

    groups = clips.get("group", clips.path)
    by_label = clips.assign(group=groups, seconds=dataset.durations(clips)).groupby("label")
    classes = (
        listed.groupby("label")
        .size()
        .to_frame("clips")
        .assign(
            groups=by_label.group.nunique(),
            shortest_s=by_label.seconds.min(),
            median_s=by_label.seconds.median(),
            longest_s=by_label.seconds.max(),
            rates_hz=by_label.sample_rate.agg(lambda rates: " ".join(map(str, sorted({*rates})))),
        )
    )
    for label in classes.index[classes.groups == 1]:
        problem = (
            f"is of {label!r}, which has one group only, so cannot be both trained and tested."
        )
        problems.append((clips.path[clips.label == label].iloc[0], problem))
    table = pd.DataFrame(problems, columns=["path", "problem"]).drop_duplicates()
    return Inspection(listing.name, clips, classes, table, notes, listing.left_out)


def _survey(rows: list[Any]) -> dict[Any, tuple[Any, ...]]:
    """Returns, for each clip of one recording, the fields that `inspect` adds to it."""
    try:
        with audio.opened(rows[0].file) as sound:
            # What tells equipment apart: a serial number, the name before a time, or the format.
            kind = f"{sound.decoder.channels}-channel {sound.decoder.encoding}"
            recorder = sound.recorder.serial or recorders.prefix(rows[0].file.name) or kind
            return {
                index: (survey.sound, survey.clipped, recorder, sound.recorder.doubt, None)
                for index, survey in dataset.survey(sound, rows).items()
            }
    except UserError as error:
        return {row.Index: (None, 0.0, None, None, str(error)) for row in rows}


def _problems(clips: pd.DataFrame) -> Iterator[tuple[str, str]]:
    sounding = clips.dropna(subset="sound")
    for clip in clips.itertuples():
        part = (
            ""
            if clip.stop - clip.start == clip.frames
            else f" from {clip.start / clip.sample_rate:g} s"
        )
        for problem in filter(pd.notna, (clip.problem, clip.doubt)):
            yield clip.path, problem
        if pd.isna(clip.sound):
            yield clip.path, f"is silent{part}."
        if clip.clipped > _CLIPPED:
            yield (
                clip.path,
                f"is clipped{part}: {clip.clipped:.1%} of its samples are at full scale.",
            )
    for _, alike in sounding[sounding.sound.duplicated(keep=False)].groupby("sound"):
        first, *rest = alike.itertuples()
        for clip in rest:
            labels = f", under two labels: {clip.label!r} and {first.label!r}" * (
                clip.label != first.label
            )
            yield clip.path, f"is a duplicate: it has the same audio as {first.path}{labels}."
    for copy in copies.copied(clips, copies.originals(prints.of_files(clips))).itertuples():
        is_conflict = copy.label != copy.other_label and "annotated" not in clips
        labels = f", under two labels: {copy.label!r} and {copy.other_label!r}" * is_conflict
        yield (
            copy.path,
            f"is a duplicate: it and {copy.other} are copies or excerpts of one recording{labels}.",
        )
    files = clips.drop_duplicates(["file", "label"])
    yield from _giveaways(files, "sample rate", files.sample_rate.map("{} Hz".format))
    yield from _giveaways(files, "recorder", files.recorder)


def _giveaways(files: pd.DataFrame, what: str, values: pd.Series) -> Iterator[tuple[str, str]]:
    """Classes whose usual value is much rarer in the rest, and not by chance."""
    for label, own in values.groupby(files.label):
        usual, rest = own.mode()[0], values[files.label != label]
        inside, outside = (own == usual).sum(), (rest == usual).sum()
        if len(rest) and inside / len(own) - outside / len(rest) >= _GIVES_AWAY:
            counts = [[inside, len(own) - inside], [outside, len(rest) - outside]]
            if stats.fisher_exact(counts, "greater").pvalue < _LEVEL:
                yield (
                    files.path[own.index[own == usual][0]],
                    f"has a {what} that gives the class {label!r} away: {usual} for {inside} of "
                    f"its {len(own)} files, and {outside} of the other {len(rest)}.",
                )
