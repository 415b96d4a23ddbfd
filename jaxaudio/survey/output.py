"""A survey's folder: its tables, and detection histories as R's `unmarked` reads them."""

import collections
import re
import tempfile
from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from jaxaudio.errors import UserError
from jaxaudio.storage import claims, files
from jaxaudio.survey.counts import Survey

_TABLES = ("history", "by_class", "by_site", "by_day", "by_score", "hourly")
_OF_A_RECORDING = ["path", "site", "time", "zone", "seconds", "recorder", "latitude", "longitude"]
_LONGEST_NAME = 60
_RESERVED = r"(?i)con|prn|aux|nul|com\d|lpt\d|occasions"  # On Windows, and here.


def check(folder: Path) -> None:
    if folder.exists() and (folder.is_file() or any(folder.iterdir())):
        raise UserError(f"{folder} exists already. Move it, or choose another --output.")


def write(folder: Path, survey: Survey, page: str) -> None:
    """Writes all of the folder or none of it."""
    folder = folder.resolve()
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder.parent, prefix=".survey") as scratch:
        new = Path(scratch, "new")
        for name in _TABLES:
            files.write_table(new / f"{name}.csv", getattr(survey, name))
        files.write_table(new / "recordings.csv", _recordings(survey))
        for name, table in _unmarked(survey):
            files.write_table(new / "unmarked" / f"{name}.csv", table)
        files.write(new / claims.REPORT, page.encode())
        check(folder)
        if folder.exists():  # It is empty, and may be the user's working directory.
            for path in new.iterdir():
                path.replace(folder / path.name)
        else:
            new.replace(folder)


def _recordings(survey: Survey) -> pd.DataFrame:
    zones = survey.recordings.zone.map(str, na_action="ignore")
    return survey.recordings[_OF_A_RECORDING].assign(zone=zones)


def _unmarked(survey: Survey) -> Iterator[tuple[str, pd.DataFrame]]:
    """Yields each class's histories in wide form. An occasion is a date with any recording."""
    dated = survey.history[survey.history.date.notna() & (survey.history.hours > 0)]
    if dated.empty:
        return
    dates = pd.DatetimeIndex(sorted(dated.date.unique()))
    yield "occasions", pd.DataFrame({"occasion": range(1, len(dates) + 1), "date": dates})

    def wide(own: pd.DataFrame, name: str) -> pd.DataFrame:
        table = own.pivot(index="site", columns="date", values=name).reindex(columns=dates)
        return table.set_axis([f"{name}.{n + 1}" for n in range(len(dates))], axis=1)

    keys, reviewed = ["site", "date", "label"], survey.by_class.set_index("label").reviewed
    dated = dated.assign(
        day=(dated.date - dates[0]).dt.days + 1,
        is_doubtful=pd.MultiIndex.from_frame(dated[keys]).isin(
            pd.MultiIndex.from_frame(survey.doubtful[keys])
        ),
    )
    one = dated.drop_duplicates(["site", "date"])
    covariates = wide(one, "hours").join(wide(one, "day"))
    names = _file_names([*reviewed.index])
    for label, own in dated.groupby("label"):
        forms = {names[label]: 1.0 * (own.detections > 0)}
        if reviewed[label] or own.confirmed.any():
            is_confirmed = own.confirmed > 0
            forms[f"{names[label]}.confirmed"] = (1.0 * is_confirmed).where(
                is_confirmed | ~own.is_doubtful
            )
        for name, y in forms.items():
            yield name, wide(own.assign(y=y), "y").join(covariates).reset_index()


def _file_names(labels: list[str]) -> dict[str, str]:
    """Returns a name for each label that any system can hold, and tell from the others."""
    names, taken = {}, collections.Counter[str]()
    for label in labels:
        name = "_".join(re.findall(r"[^\W_]+", label))[:_LONGEST_NAME] or "class"
        taken[name.casefold()] += 1
        is_plain = taken[name.casefold()] == 1 and not re.fullmatch(_RESERVED, name)
        names[label] = name if is_plain else f"{name}-{taken[name.casefold()]}"
    return names
