"""From what a user gives as DATA, a path or a name, to a listing."""

from collections.abc import Sequence
from pathlib import Path

from jaxaudio.data import sources, synthetic
from jaxaudio.storage import cache, files


def listing(
    data: Path | None, source: Path | None = None, read_as: str | None = None
) -> sources.Listing:
    """Lists what DATA names, or synthetic calls if there is none.

    `source` is the user's own copy of a named data set.
    """
    name = str(data or "synthetic-calls")
    if name in synthetic.SETS and not (source or (data and data.exists())):
        return sources.find(_synthetic(name))
    if source or not (data and data.exists()):
        from jaxaudio.data import named  # tensorflow-datasets is slow to import.

        return sources.find(named.fetch(data.as_posix() if data else "", source))
    return sources.find(data, read_as)


def listings(
    given: Sequence[Path],
    source: Path | None = None,
    read_as: str | None = None,
    loose: bool = False,
) -> sources.Listing:
    """Lists any number of DATA as one.

    Among several, or if `loose`, a recording or a folder of nothing but recordings is one class.
    """

    def one(data: Path) -> sources.Listing:
        if (loose or len(given) > 1) and (found := sources.one_class(data)):
            return found
        return listing(data, source, read_as)

    return (
        sources.joined([*map(one, dict.fromkeys(given))])
        if given
        else listing(None, source, read_as)
    )


def _synthetic(name: str) -> Path:
    key = name + files.digest(Path(synthetic.__file__))
    return cache.kept("synthetic", key, lambda folder: synthetic.SETS[name](folder / name)) / name
