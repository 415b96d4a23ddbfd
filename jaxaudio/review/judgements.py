"""What a reviewer says of a detection, and the row of the file of verdicts that this becomes."""

import contextlib
import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import pandas as pd

from jaxaudio.data import audio, paths, verdicts
from jaxaudio.data.labels import BACKGROUND, UNSURE
from jaxaudio.errors import UserError
from jaxaudio.review.catalogue import BOUNDS, Catalogue

ANSWERS = {BACKGROUND: "no", UNSURE: "unsure"}


class Judgement(NamedTuple):
    """What a row truly is, and what the reviewer saw it as before, if anything.

    Attributes:
        bounds: Its corrected start, end, and the two ends of its band, which may be None.
    """

    row: int
    truth: str
    was: str | None = None
    bounds: Sequence[float | None] | None = None


def cells(catalogue: Catalogue, own: Judgement, queue: str) -> dict[str, str]:
    """Returns a verdict's row. Its times, which `train` reads, are the corrected ones."""
    span, found = catalogue.span(own.row), catalogue.row(own.row)
    if span.as_played:
        with contextlib.suppress(UserError), audio.opened(span.file) as sound:
            span = span.in_life(sound.recorder.expansion)
    start, end, low, high = (math.nan if x is None else float(x) for x in own.bounds or span.bounds)
    if not 0 <= start <= end < math.inf or low > high:
        raise UserError("Those bounds are not in order. Drag them again.")
    label, answer = found.label, "yes" if own.truth == found.label else ANSWERS.get(own.truth)
    if not answer and verdicts.is_an_answer(own.truth):
        label, answer = own.truth, "yes"
    return {
        "path": catalogue.place(own.row).path,
        "start_s": f"{start:.7f}",
        "end_s": f"{end:.7f}",
        "label": label,
        "score": f"{found.score:.7f}",
        "verdict": answer or own.truth,
        "low_hz": "" if math.isnan(low) else f"{low:.0f}",
        "high_hz": "" if math.isnan(high) else f"{high:.0f}",
        "channel": str(span.channel or ""),
        "queue": queue,
        "found_label": found.label,
        "found_start_s": f"{found.start_s:.7f}",
        "found_end_s": f"{found.end_s:.7f}",
        "location": paths.printable(span.file),
        "checksum": catalogue.checksum(own.row),
    }


def bounds(row: Mapping[str, str]) -> list[float | None] | None:
    """Returns those that a verdict's row has, if it has any."""
    said = pd.Series([row.get(name, "").replace(",", ".") for name in BOUNDS])
    numbers = [None if pd.isna(x) else float(x) for x in pd.to_numeric(said, "coerce")]
    return None if None in numbers[:2] else numbers
