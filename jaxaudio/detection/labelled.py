"""Labels as people have them, as two tables: stretches of recordings, and the marks in those."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from jaxaudio.data import dataset, splits
from jaxaudio.data.labels import BACKGROUND
from jaxaudio.errors import UserError

# The kinds of stretch. A clip holds its classes somewhere, and noise holds none.
ANNOTATED, CLIP, NOISE, UNLABELLED = "annotated", "clip", "noise", "unlabelled"
REJECTED = "rejected"  # A false detection. It is not of one class, but may be of another.
# A kind of call: a confirmed event, whose bounds are its own as a mark's are. A confirmed window
# is a clip, since its call may lie anywhere in it.
EVENT = "event"
_OF_A_FILE = ["path", "file", "file_digest", "origin", "sample_rate", "frames"]
_OF_A_STRETCH = [*_OF_A_FILE, "channel", "group", "fold", "split", REJECTED, "is_event"]
_MOST_ALIKE = 0.7
_MARK = ["stretch", "start", "stop", "sounds", "unsure"]


class Labelled(NamedTuple):
    """Times in both tables are in each recording's own samples.

    Attributes:
        stretches: Each one's recording, `channel`, `start`, `stop` and `kind`, and a clip's
            `sounds` or the class that it was `rejected` as. Once they are split, also the `part`
            that it is held out with.
        marks: Each one's `stretch`, `start`, `stop` and `sounds`, and whether it is `unsure`.
    """

    stretches: pd.DataFrame
    marks: pd.DataFrame

    @property
    def calls(self) -> pd.DataFrame:
        """The sure marks and the clips, a row for each `label`, with their stretch's columns."""
        clips = self.stretches[self.stretches.kind == CLIP].reset_index(names="stretch")
        clips["kind"] = clips.kind.mask(clips.is_event.eq(True), EVENT)
        around = self.stretches.drop(columns=["start", "stop", "sounds"])
        marks = self.marks[~self.marks.unsure].join(around, on="stretch")
        both = pd.concat([own for own in (marks, clips) if len(own)] or [clips], ignore_index=True)
        return both.assign(label=both.sounds).explode("label")

    @property
    def classes(self) -> list[str]:
        return sorted(set(self.calls.label))


class Fold(NamedTuple):
    """The parts that a head learns from, and the one that tests it."""

    name: str
    train: list[int]
    test: int


def of(rows: pd.DataFrame, unlabelled: pd.DataFrame | None = None) -> Labelled:
    """Sorts the rows of a measured listing, and of one of unlabelled recordings."""
    is_annotated = dataset.is_annotated(rows)
    clips = rows[~is_annotated & ~rows.unsure]
    has_sounds = clips.sounds.map(len) > 0
    is_rejected = clips.reindex(columns=[REJECTED])[REJECTED].notna()
    kinds = np.select([has_sounds, is_rejected], [CLIP, REJECTED], NOISE)
    stretches = clips.assign(kind=kinds, is_event=_are_events(clips)).to_dict("records")
    marks = []
    for _, own in rows[is_annotated].groupby("file_digest", sort=False):
        sure = own[~own.unsure]
        for channel in (sure if len(sure) else own).channel.unique():
            # What is marked on another channel may be heard on this one too.
            is_unsure = own.unsure | (own.channel != channel)
            here = own.assign(stretch=len(stretches), unsure=is_unsure)
            marks += here[own.unsure | (own.sounds.map(len) > 0)][_MARK].to_dict("records")
            whole = {"channel": channel, "start": 0, "stop": own.frames.iloc[0]}
            stretches.append(own.iloc[0].to_dict() | whole | {"kind": ANNOTATED, "sounds": ()})
    # The rest of a reviewed recording shows the site's noise, and may hold more calls.
    reviewed = rows[
        dataset.is_reviewed(rows) & ~rows.file_digest.isin(rows.file_digest[is_annotated])
    ]
    for _, own in reviewed.groupby("file_digest", sort=False):
        calls = own[own.unsure | (own.sounds.map(len) > 0)]
        marks += calls.assign(stretch=len(stretches), unsure=True)[_MARK].to_dict("records")
        whole = {"start": 0, "stop": own.frames.iloc[0], "kind": UNLABELLED, "sounds": ()}
        stretches.append(own.iloc[0].to_dict() | whole)
    if unlabelled is not None:
        others = unlabelled.drop_duplicates("file_digest")
        known = rows.file_digest[is_annotated | dataset.is_reviewed(rows)]
        others = others[~others.file_digest.isin(known)]
        stretches += [row | {"kind": UNLABELLED, "sounds": ()} for row in others.to_dict("records")]
    table = pd.DataFrame(stretches).filter([*_OF_A_STRETCH, "start", "stop", "kind", "sounds"])
    types = {"stretch": int, "start": int, "stop": int, "unsure": bool}
    table["is_event"] = table.get("is_event", False)
    return Labelled(table, pd.DataFrame(marks, columns=_MARK).astype(types))


def _are_events(clips: pd.DataFrame) -> pd.Series:
    """Reviewed rows are events, unless most are equally long."""
    is_reviewed = dataset.is_reviewed(clips)
    milliseconds = (1000 * dataset.durations(clips[is_reviewed])).round()
    return is_reviewed & (milliseconds.value_counts(normalize=True).max() <= _MOST_ALIKE)


def split(labelled: Labelled, count: int) -> tuple[Labelled, list[Fold], str]:
    """Gives each stretch a part, keeping its `group` whole. Also returns the folds, and the rule.

    With a `split` column, the last fold trains on all but the test rows, and the others only serve
    to set its thresholds.
    """
    stretches, marks = labelled
    is_given = stretches.kind != UNLABELLED
    if "fold" in stretches:
        names = splits.fold_names(stretches.fold[is_given])
        # A group that lies in several folds goes whole into the first of them.
        parts = (
            stretches.groupby("group")
            .fold.transform("first")
            .map({name: part for part, name in enumerate(names)})
        )
        labelled, rule = Labelled(stretches.assign(part=parts), marks), "the data's own folds"
    else:
        is_test = _is_test(stretches)
        labelled, count, rule = _own_parts(labelled, is_given & ~is_test, count)
        names = [str(part + 1) for part in range(count)]
        labelled.stretches.loc[is_test.index[is_test], "part"] = count
    everywhere = [*range(len(names))]
    folds = [Fold(names[k], [part for part in everywhere if part != k], k) for k in everywhere]
    if (labelled.stretches.part == len(names)).any():
        inner = [fold._replace(name=f"inner {fold.name}") for fold in folds]
        folds, rule = [*inner, Fold("1", everywhere, len(names))], "the data's own split"
    return _spread(labelled, len(names)), folds, rule


def _is_test(stretches: pd.DataFrame) -> pd.Series:
    sides = stretches.get("split", pd.Series("", stretches.index))
    is_test = sides == ("test" if (sides == "test").any() else "validation")
    return stretches.group.isin(stretches.group[is_test])


def _own_parts(labelled: Labelled, is_free: pd.Series, count: int) -> tuple[Labelled, int, str]:
    """Shares out the free stretches' groups, or else time, so that each part has some calls."""
    stretches, marks = labelled
    calls = labelled.calls
    calls = calls[is_free[calls.stretch].to_numpy()]
    if calls.index.nunique() < 2:
        raise UserError(
            "A detector needs two calls or more, so that one can test it. Add some, or find more "
            "with jaxaudio search."
        )
    quiet = stretches[is_free & ~stretches.index.isin(calls.stretch)].assign(label=BACKGROUND)
    # A class that lies in one group cannot be learned by the fold that holds that group out.
    if (calls.groupby("label").group.transform("nunique") == 1).mean() > 0.5:
        count = min(count, calls.index.nunique())
        return _in_time(labelled, calls[~calls.index.duplicated()], count), count, "parts in time"
    count = min(count, calls.group.nunique())
    # Calls first, so that recordings without any cannot leave a part with none.
    parts = splits.deal(calls[["label", "group"]], count)
    others = quiet[~quiet.group.isin(parts.index)]
    if others.group.nunique() >= count:
        parts = pd.concat([parts, splits.deal(others[["label", "group"]], count)])
    stretches = stretches.assign(part=stretches.group.map(parts))
    return Labelled(stretches, marks), count, f"{count} folds that keep recordings and groups whole"


def _in_time(labelled: Labelled, calls: pd.DataFrame, count: int) -> Labelled:
    """Gives each part a run of the calls, and cuts recordings in the pauses between the runs."""
    calls = calls.sort_values(["file_digest", "channel", "start"])
    calls = calls.assign(part=np.arange(len(calls)) * count // len(calls))
    by_stretch = calls.groupby("stretch")
    first_parts = by_stretch.part.first()
    pauses = (calls.start + by_stretch.stop.shift().clip(upper=calls.start)) // 2
    cuts = calls.assign(at=pauses)[by_stretch.part.diff() > 0]
    stretches = labelled.stretches.assign(part=first_parts)
    return _cut(Labelled(stretches, labelled.marks), cuts[["stretch", "at", "part"]])


def _spread(labelled: Labelled, count: int) -> Labelled:
    """Gives parts to the backgrounds that have none yet: in turn, or in time if they are few."""
    stretches, marks = labelled
    left = stretches[stretches.part.isna()]
    is_few = len(left) < count and not (left.kind == REJECTED).any()
    turns = pd.Series(0 if is_few else np.arange(len(left)) % count, left.index)
    stretches = stretches.assign(part=stretches.part.fillna(turns).astype(int))
    cuts = [
        (row.Index, row.start + (row.stop - row.start) * part // count, part)
        for row in left.itertuples()
        for part in range(1, count if is_few else 0)
    ]
    return _cut(Labelled(stretches, marks), pd.DataFrame(cuts, columns=["stretch", "at", "part"]))


def _cut(labelled: Labelled, cuts: pd.DataFrame) -> Labelled:
    """Begins a new stretch of another `part` `at` each cut. A stretch's cuts come in order."""
    stretches, marks = labelled.stretches.copy(), labelled.marks.copy()
    latest: dict[int, int] = {}
    for stretch, at, part in cuts.astype(int).itertuples(index=False):
        old, new = latest.get(stretch, stretch), len(stretches)
        if not stretches.start[old] < at < stretches.stop[old]:
            continue
        rest = stretches.loc[[old]].assign(start=at, part=part).set_axis([new])
        stretches.loc[old, "stop"], latest[stretch] = at, new
        stretches, own = pd.concat([stretches, rest]), marks.stretch == old
        # A mark that is cut in two stays whole with its start, and is unsure after the cut.
        crossing = marks[own & (marks.start < at) & (marks.stop > at)]
        marks.loc[own & (marks.start >= at), "stretch"] = new
        rests = crossing.assign(stretch=new, start=at, unsure=True)
        marks = pd.concat([marks, rests], ignore_index=True)
    return Labelled(stretches, marks)
