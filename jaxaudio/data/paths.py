"""What a file's name says, and how it is shown."""

import os
import unicodedata
from pathlib import Path

_AUDIO = "wav wave bwf w64 rf64 flac mp3 mp2 mpga ogg oga opus aif aiff aifc au caf wv ape ac3 mka"
_PHONES = "m4a m4b aac amr 3ga wma"
_VIDEO = "mp4 m4v mov 3gp mkv webm avi wmv mpg mpeg mts m2ts"
_PROPRIETARY = "wac w4v"  # They cannot be decoded, but a user must hear of each one that is lost.
_SUFFIXES = {
    f".{name}" for kind in (_AUDIO, _PHONES, _VIDEO, _PROPRIETARY) for name in kind.split()
}


def is_audio(file: Path) -> bool:
    return file.suffix.lower() in _SUFFIXES


def is_video(file: Path) -> bool:
    return file.suffix.lower()[1:] in _VIDEO.split()


def printable(name: str | Path) -> str:
    """Returns a file name as text that a table can hold, even if its bytes are not UTF-8."""
    return os.fsencode(name).decode(errors="backslashreplace").replace("\r", "\\r")


def folded(name: str) -> str:
    """Returns what two spellings of a name share if Windows or macOS would take them for one."""
    return unicodedata.normalize("NFC", name).casefold()
