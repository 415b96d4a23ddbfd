"""What a recorder says of a recording: when and where it began, its serial number, and its speed.

It may say so in the file's name, in GUANO, in Wildlife Acoustics' `wamd`, in a Broadcast WAV
header, or in a comment.
"""

import contextlib
import datetime
import re
import struct
from collections.abc import Mapping
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import guano

from jaxaudio.data import riff

Facts = dict[str, Any]  # Some of the fields of `Recorder`.

_MOST_METADATA = 2**20
_MOST_EXPANSION = 100
_SAME_TIME = datetime.timedelta(seconds=60)  # A name is rounded, or given when the file is opened.
_DATE = r"(?P<year>\d{4})\D?(?P<month>\d\d)\D?(?P<day>\d\d)"
_TIME = r"(?P<hour>\d\d)\D?(?P<minute>\d\d)\D?(?P<second>\d\d)"
_OFFSET = r"\+[01]\d(?::?(?:00|30|45))?|-(?:0\d|1[01]):?[03]0"  # Not a count, such as -0001.
_ZONE = rf"(?P<zone>(?:UTC)?(?:{_OFFSET})(?!\d)|(?:UTC|Z)(?![^\W_]))"
_NAMES = [
    # Most recorders: AudioMoth, Song Meter, Swift, Frontier Labs, OwlSense and phones.
    rf"(?<!\d){_DATE}(?:[_$T -]|_T){_TIME}(?:\.?(?P<fraction>\d{{3}}|\d{{6}}))?(?!\d)"
    rf"(?:[_ ]?(?P<half>[AaPp])[Mm]\b)?(?:[_( -]??{_ZONE})?",
    # SoundTrap.
    rf"^(?P<serial>\d+)\.(?P<year>\d\d)(?P<month>\d\d)(?P<day>\d\d){_TIME}(?!\d)",
    # Fourteen digits in a row.
    r"(?<!\d)(?P<year>20\d\d)(?P<month>\d\d)(?P<day>\d\d)(?P<hour>\d\d)(?P<minute>\d\d)"
    r"(?P<second>\d\d)(?!\d)",
]
_EARLY_AUDIOMOTH = r"[56][0-9A-F]{7}"  # Seconds since 1970 in UTC, in hexadecimal.
_TRIGGERED = r"\d{6}T$"
_POSITION = r"(?<![^\W_])([-+]\d{1,2}\.\d{4,})(?: |(?=[-+]))([-+]?\d{1,3}\.\d{4,})"
_STAMP = rf"{_DATE}[T ]?{_TIME}(?:\.(?P<fraction>\d+))? ?(?P<zone>Z|[-+]\d\d?(?::?\d\d)?)?"
# The `metamoth` package matches the whole comment, so it refuses each new firmware's.
_AUDIOMOTH = (
    rf"Recorded at {_TIME} (?P<day>\d\d)/(?P<month>\d\d)/(?P<year>\d{{4}})"
    r"(?: \((?P<zone>UTC[-+:\d]*)\))?"
)
_WAMD_SERIAL, _WAMD_TIME, _WAMD_POSITION, _WAMD_EXPANSION = 2, 5, 6, 15


class Recorder(NamedTuple):
    """What is known of a recording. Anything else is None.

    Attributes:
        began: By the recorder's own clock, with its zone if it states one.
        position: Latitude and longitude, in degrees.
        expansion: How many times slower than life the file plays.
        doubt: If the name and the header disagree on the time, says so.
    """

    began: datetime.datetime | None = None
    serial: str | None = None
    position: tuple[float, float] | None = None
    expansion: int = 1
    doubt: str | None = None


def read(file: Path, stream: BinaryIO, tags: Mapping[str, str]) -> Recorder:
    """Returns what a file says of its recorder, passing over any nonsense.

    `tags` are those of a file that is not WAV.
    """
    readers = {b"bext": _bext, b"LIST": _comment, b"wamd": _wamd, b"guan": _guano}
    chunks = [*riff.chunks(stream)]
    inside = _known(_tags(tags))
    for name, reader in readers.items():  # Each overrules those before it.
        for chunk in (chunk for chunk in chunks if chunk.name == name):
            inside |= _known(reader(riff.content(stream, chunk, _MOST_METADATA)))
    named = _known(_name(file.stem))
    facts = named | inside
    if "began" in named and "began" in inside:
        facts |= _reconcile(named["began"], inside["began"])
    if re.search(_TRIGGERED, file.stem):  # AudioMoth left the quiet stretches out of this one.
        facts["began"] = None
    return Recorder(**facts)


def of_name(stem: str) -> Recorder:
    """Returns what a name alone says, for a file that is not to be opened."""
    named = Recorder(**_known(_name(stem)))
    return named._replace(began=None) if re.search(_TRIGGERED, stem) else named


def prefix(name: str) -> str:
    """Returns what stands before the time in a name, which is how recorders sign their files."""
    time = re.search(_NAMES[0], name)
    return name[: time.start()].strip("_- ") if time else ""


def _reconcile(named: datetime.datetime, inside: datetime.datetime) -> Facts:
    """Settles the start time between a file's name and its header.

    A tool that splits a file or corrects its clock changes only the name.
    """
    clocks = [time.replace(tzinfo=None) for time in (named, inside)]
    first, second = (named, inside) if named.tzinfo and inside.tzinfo else clocks
    if abs(first - second) < _SAME_TIME:
        return {"began": named.replace(tzinfo=named.tzinfo or inside.tzinfo)}
    doubt = f"began at {named} by its name, but at {inside} by its header. The name's time is used."
    return {"began": named, "doubt": doubt}


def _known(facts: Facts) -> Facts:
    latitude, longitude = facts.get("position") or (0, 0)
    if not (abs(latitude) <= 90 and abs(longitude) <= 180 and (latitude or longitude)):
        facts["position"] = None  # Without a fix, a recorder says 0, 0.
    if facts.get("expansion") not in range(1, _MOST_EXPANSION + 1):
        facts["expansion"] = None
    return {name: value for name, value in facts.items() if value}


def _name(stem: str) -> Facts:
    facts = {"position": _position(stem)}
    if re.fullmatch(_EARLY_AUDIOMOTH, stem) and not stem.isdecimal():
        return {"began": datetime.datetime.fromtimestamp(int(stem, 16), datetime.UTC)}
    for pattern in _NAMES:
        if (match := re.search(pattern, stem)) and (began := _time(match)):
            return facts | {"began": began, "serial": match.groupdict().get("serial")}
    return facts


def _guano(content: bytes) -> Facts:
    # The library would give up on all of it at a line that has no colon.
    lines = [line for line in content.decode(errors="replace").split("\n") if ":" in line]
    fields = guano.GuanoFile.from_string("\n".join(lines))
    began, position = fields.get("Timestamp"), fields.get("Loc Position")
    return {
        "began": _time(re.search(_STAMP, str(began))),
        "serial": fields.get("Serial"),
        "position": position if isinstance(position, tuple) and len(position) == 2 else None,
        "expansion": _whole(fields.get("TE")),
    }


def _wamd(content: bytes) -> Facts:
    fields, offset = {}, 0
    while offset + 6 <= len(content):
        number, size = struct.unpack_from("<HI", content, offset)
        fields[number] = content[offset + 6 : offset + 6 + size]
        offset += 6 + size
    serial, stamp, place = (
        fields.get(number, b"").decode(errors="replace").strip("\0 ")
        for number in (_WAMD_SERIAL, _WAMD_TIME, _WAMD_POSITION)
    )
    # After the datum come signed degrees, or degrees that are each followed by N, S, E or W.
    degrees = re.findall(r", *(-?\d+\.?\d*) *(?:, *([NSEW]))?", place)[:2]
    position = tuple(-abs(float(x)) if side in ("S", "W") else float(x) for x, side in degrees)
    return {
        "began": _time(re.search(_STAMP, stamp)),
        "serial": serial,
        "position": position if len(position) == 2 else None,
        "expansion": int.from_bytes(fields.get(_WAMD_EXPANSION, b""), "little"),
    }


def _bext(content: bytes) -> Facts:
    return {"began": _time(re.match(_STAMP, content[320:338].decode("latin-1")))}


def _comment(content: bytes) -> Facts:
    text = content.decode("latin-1")
    serial = re.search(r"AudioMoth ([0-9A-F]{16})", text)
    return {"began": _time(re.search(_AUDIOMOTH, text)), "serial": serial and serial[1]}


def _tags(tags: Mapping[str, str]) -> Facts:
    """Reads Frontier Labs' FLAC tags, a phone's position, or a comment that a converter kept."""
    fields = {name.lower(): value for name, value in tags.items()}
    own = {
        "began": _time(re.search(_STAMP, fields.get("recordingstart", ""))),
        "serial": fields.get("sensoruid"),
        "position": _position(fields.get("sensorlocation") or fields.get("location", "")),
    }
    return _comment(" ".join(fields.values()).encode(errors="replace")) | _known(own)


def _position(text: str) -> tuple[float, float] | None:
    match = re.search(_POSITION, text)
    return (float(match[1]), float(match[2])) if match else None


def _whole(value: Any) -> int | None:
    """Reads 10 and "10.0" alike."""
    match = re.fullmatch(r"(\d+)(\.0*)?", str(value))
    return int(match[1]) if match else None


def _time(match: re.Match[str] | None) -> datetime.datetime | None:
    if not match:
        return None
    fields = match.groupdict()
    year, *rest = (
        int(fields[name]) for name in ["year", "month", "day", "hour", "minute", "second"]
    )
    year += 2000 * (len(fields["year"]) == 2)
    if half := fields.get("half"):
        rest[2] = rest[2] % 12 + 12 * (half in "Pp")
    microsecond = int((fields.get("fraction") or "").ljust(6, "0")[:6])
    with contextlib.suppress(ValueError):  # Just digits.
        time = datetime.datetime(year, *rest, microsecond, zone(fields.get("zone")))  # type: ignore[misc, arg-type, call-arg]
        if 1970 < year < 2200:  # An unset clock starts in 1970.
            return time
    return None


def zone(text: str | None) -> datetime.tzinfo | None:
    if not text:
        return None
    if not (match := re.search(r"([-+])(\d\d?):?(\d\d)?$", text)):  # Z, or UTC.
        return datetime.UTC
    offset = datetime.timedelta(hours=int(match[2]), minutes=int(match[3] or 0))
    return datetime.timezone(-offset if match[1] == "-" else offset)
