"""The names that people and programs give to the columns of a table of events."""

import re
from collections.abc import Iterable

_OF = r"((event|call|clip|time|sel|selection)_)?"
_SECONDS = r"(_?time)?(_(in_)?(s|secs?|seconds))?"
_OTHER_UNITS = r"(_?time)?_(in_)?(ms|msec|milliseconds|samples?|frames?|min\w*)"
START = rf"{_OF}(start|begin|onset){_SECONDS}|t_?(min|start)|min_t"
END = rf"{_OF}(end|stop|offset){_SECONDS}|t_?(max|end)|max_t"
DURATION = rf"{_OF}(duration|length|delta){_SECONDS}"
FILE = (
    r"begin_(path|file)|((audio|sound|wav|source|in)_?)?(path|files?_?(name|path|id)?)"
    r"|(recording|audio|wav|sound|clip)(_(name|id))?|fname"
)
FOLDER = r"folder|dir|directory|path"
LABELS = ("species", "annotation", "label", "class", "common_name", "species_code", "tags")
SCORES = r"(\w+_)?(score|conf|prob|logit|similarity|likelihood|prediction|match_ratio)\w*"
# Raven's own, and other columns of text that never hold the labels.
OTHERS = r"selection|view|channel|notes?|comments?|verdict|(begin|end|low|high|delta|file)_.*"


def matching(pattern: str, names: Iterable[str]) -> list[str]:
    return [name for name in names if re.fullmatch(pattern, name)]


def have_times(names: list[str]) -> bool:
    """Says whether a header has a start and an end, in whichever unit."""
    starts = matching(f"{START}|(start|begin|onset){_OTHER_UNITS}", names)
    return bool(starts and matching(f"{END}|{DURATION}|(end|stop|offset|duration).*", names))
