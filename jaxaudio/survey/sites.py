"""Gives each recording its site, and its time by the clock that the survey is in."""

import contextlib
import dataclasses
import datetime
import re
import zoneinfo
from pathlib import Path, PurePosixPath
from typing import Any

import dateutil.parser
import pandas as pd

from jaxaudio.data import inventory, labels, paths, recorders, sheets, table
from jaxaudio.errors import UserError

# Recorders make such folders on their cards.
_ON_A_CARD = r"(?i)data\d?|(19|20)\d\d[-_]?[01]\d[-_]?[0-3]\d"
_COLUMNS = ("site", "folder", "recorder", "start", "end", "latitude", "longitude", "zone")
_UNLIKE_DATES = datetime.datetime(2000, 1, 1), datetime.datetime(2001, 2, 2)
_FEW_RECORDERS = 8
_MOST_DEGREES = {"latitude": 90, "longitude": 180}


@dataclasses.dataclass(frozen=True)
class Layout:
    """What the user says of a survey's sites and days.

    Attributes:
        deployments: A table of which folder or recorder was at which site, and when.
        zone: Of the survey's clock. By default, each recording keeps its recorder's.
        day_starts: The hour. With 12, a night is one day, and has the date of its evening.
    """

    deployments: Path | None = None
    zone: str | None = None
    day_starts: int = 0

    def __post_init__(self) -> None:
        if self.day_starts not in range(24):
            raise UserError(f"--day-starts is {self.day_starts}. Give an hour from 0 to 23.")
        try:
            _zone(self.zone)
        except ValueError as error:
            raise UserError(f"--zone is {self.zone!r}. {error}") from error

    def dates(self, times: pd.Series) -> pd.Series:
        return (times - pd.Timedelta(hours=self.day_starts)).dt.floor("D")


def place(facts: pd.DataFrame, layout: Layout) -> tuple[pd.DataFrame, list[str]]:
    """Adds each recording's `site`, `recorder`, `zone`, and the `time` when it began; and notes.

    One that is in none of the deployments has no site.
    """
    files = [*map(_folder_and_name, facts.path.tolist(), facts.location.fillna("").tolist())]
    prefixes = pd.Series([recorders.prefix(name) for _, name in files], facts.index, object)
    if prefixes.nunique() > max(len(prefixes) / 2, _FEW_RECORDERS):
        prefixes[:] = ""  # They name the recordings, and not their recorders.
    own = facts.assign(
        folder=[folder for folder, _ in files],
        prefix=prefixes,
        recorder=facts.serial.fillna(prefixes),
    ).astype({"latitude": float, "longitude": float, "seconds": float})
    own = _on_clock(own, _zone(layout.zone))
    if not layout.deployments:
        return own.assign(site=_own_sites(own)), []

    own = _deployed(own, layout.deployments)
    outside = own.path[own.site.isna()].tolist()
    if len(outside) == len(own):
        raise UserError(
            f"No recording is in any row of {layout.deployments}. The first is in the folder "
            f"{own.folder.iloc[0]}, and its recorder is {own.recorder.iloc[0] or 'not known'}."
        )
    note = f"Left out, as in no deployment: {len(outside)} recordings ({inventory.some(outside)})."
    return own, [note] if outside else []


def _folder_and_name(path: str, location: str) -> tuple[str, str]:
    """The location's folder says most, unless the path is a link to a file of another name."""
    (folder, _, name), (whole, _, own_name) = (
        own.replace("\\", "/").rpartition("/") for own in (path, paths.printable(location))
    )
    is_same = paths.folded(own_name).startswith(paths.folded(name.rpartition(".")[0] or name))
    return (whole, own_name) if is_same else (folder, name)


def _on_clock(own: pd.DataFrame, zone: datetime.tzinfo | None) -> pd.DataFrame:
    """A time without a zone is taken to be in this one already."""
    began = [None if pd.isna(time) else time for time in own.began]
    times = [t.astimezone(zone) if t and t.tzinfo and zone else t for t in began]
    return own.assign(
        time=pd.to_datetime([t and t.replace(tzinfo=None) for t in times]).as_unit("us"),
        zone=pd.Series([zone or (t and t.tzinfo) for t in times], own.index, object),
    )


def _own_sites(own: pd.DataFrame) -> pd.Series:
    """A site is a folder. If that has several recorders' files, each recorder is a site."""
    outer = {}
    for folder in own.folder.unique():
        parts = [*PurePosixPath(folder).parts]
        while len(parts) > 1 and re.fullmatch(_ON_A_CARD, parts[-1]):
            parts.pop()
        outer[folder] = parts
    levels = zip(*(parts[:-1] for parts in outer.values()), strict=False)
    shared = [*(len({*level}) == 1 for level in levels), False].index(False)
    folders = own.folder.map({k: "/".join(parts[shared:]) or "site" for k, parts in outer.items()})
    known = own.recorder.where(own.recorder != "")
    is_shared = (known.groupby(folders).transform("nunique") > 1) & known.notna()
    by_recorder = (
        own.recorder if folders.nunique() == 1 else folders + "/" + own.recorder.astype(str)
    )
    return folders.mask(is_shared, by_recorder).astype(object)


def _deployed(own: pd.DataFrame, path: Path) -> pd.DataFrame:
    own = own.assign(site=pd.Series(None, own.index, object))
    folders = "/" + own.folder.map(paths.folded).astype(str) + "/"
    names = own[["recorder", "prefix"]].map(paths.folded)
    for line, row in _deployments(path).items():
        is_there = pd.Series(True, own.index)
        if row["recorder"]:
            is_there &= (names == paths.folded(row["recorder"])).any(axis=1)
        if folder := row["folder"] or ("" if row["recorder"] else row["site"]):
            folder = paths.folded(folder.replace("\\", "/").removeprefix("./").strip("/"))
            is_there &= folders.str.contains(f"/{folder}/", regex=False)
        here = _on_clock(own[is_there], row["zone"]) if row["zone"] else own[is_there]
        if row["start"] or row["end"]:
            first, end = row["start"] or pd.Timestamp.min, row["end"] or pd.Timestamp.max
            here = here[here.time.between(first, end, "left")]
        if len(taken := here[here.site.notna() & (here.site != row["site"])]):
            raise UserError(
                f"{path}, line {line}: {taken.path.iloc[0]} is at {row['site']}, but also at "
                f"{taken.site.iloc[0]}. Tell the two apart by a folder, a start or an end."
            )
        given = {name: row[name] for name in ("site", *_MOST_DEGREES) if row[name] is not None}
        changed = ["time", "zone", *given]
        own.loc[here.index, changed] = here.assign(**given)[changed]
    return own


def _deployments(path: Path) -> dict[int, dict[str, Any]]:
    """Returns each row's `_COLUMNS` by its line. An empty cell is None."""
    if not path.is_file():
        raise UserError(f"{path} does not exist. Check --deployments.")
    sheet = sheets.read(path, lambda names: "site" in names, "site and folder or recorder")
    table.check_names(sheet, ["site", "folder", "recorder", "latitude", "longitude", "zone"])
    aliases = {
        "latitude": "lat",
        "longitude": "lon|long|lng",
        "zone": "time_?zone|tz",
        "recorder": r"serial(_number)?|(recorder|device)(_id)?",
        "start": r"start_(date_?time|date|time)|from",
        "end": r"end_(date_?time|date|time)|to|until",
    }
    rows: dict[int, dict[str, Any]] = {line: dict.fromkeys(_COLUMNS) for line in sheet.lines}
    for name in _COLUMNS:
        found = [own for own in sheet.cells if re.fullmatch(f"{name}|{aliases.get(name)}", own)]
        if len(found) > 1:
            raise UserError(f"{path} has both {found[0]} and {found[1]}. Make them one, {name}.")
        for line, text in zip(sheet.lines, sheet.cells[found[0]] if found else (), strict=False):
            try:
                rows[line][name] = _cell(name, text)
            except ValueError as error:
                raise UserError(f"{path}, line {line}: {name} is {text!r}. {error}") from error
    return rows


def _cell(name: str, text: str) -> Any:
    if not text and name == "site":
        raise ValueError("Fill it in, or remove the row.")
    if not text or (name != "site" and text.casefold() in ("na", "n/a", "nan")):
        return None
    if name == "zone":
        return _zone(text)
    if name in ("start", "end"):
        return _time(text, is_end=name == "end")
    if name in _MOST_DEGREES:
        degrees = pd.to_numeric(text.replace(",", "."), "coerce")
        if not abs(degrees) <= _MOST_DEGREES[name]:
            raise ValueError("Give decimal degrees, with a minus for south and west.")
        return float(degrees)
    return labels.spelled(text)


def _time(text: str, is_end: bool) -> datetime.datetime:
    """An end that is only a date includes that day."""
    # Days come first between dots, and after a year they come last. Otherwise either may be meant.
    orders = [False] if text[:4].isdecimal() else [True] if text.count(".") > 1 else [False, True]
    with contextlib.suppress(ValueError, OverflowError):
        (time,) = {
            dateutil.parser.parse(text, dayfirst=order, default=default)
            for order in orders
            for default in _UNLIKE_DATES  # So a date that lacks a part is not filled in.
        }
        if not time.tzinfo:
            return time + datetime.timedelta(days=is_end and ":" not in text)
    raise ValueError("Write it like 2024-05-31 or 2024-05-31 18:00, so that no day is a month.")


def _zone(text: str | None) -> datetime.tzinfo | None:
    if not text:
        return None
    with contextlib.suppress(ValueError, LookupError, OSError):
        if re.fullmatch(r"(?i)(utc|gmt)|(utc|gmt)?[-+]?\d\d?(:?\d\d)?", text):
            return recorders.zone(f"+{text}" if text[0].isdigit() else text)
        return zoneinfo.ZoneInfo(text)
    raise ValueError("Give a zone such as Australia/Sydney, UTC or UTC+10.")
