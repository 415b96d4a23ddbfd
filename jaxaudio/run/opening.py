"""Opens any stored run for new audio."""

from collections.abc import Collection
from pathlib import Path

from jaxaudio.errors import UserError
from jaxaudio.run import finder, own_code
from jaxaudio.run.model import Model
from jaxaudio.storage import detectors, runs


def load(
    workdir: Path, networks: int | None = None, trust: Collection[str] = (), rows: str | None = None
) -> Model:
    """Returns a run's model, or just the part of it that gives this kind of `rows`.

    Args:
        networks: A classifier uses the first so many, or all. Those that diverged are left out.
        trust: The names of any code or download, beyond the user's own, that the run may use.
    """
    if networks is not None and networks < 1:
        raise UserError(f"--networks is {networks}. Give 1 or more.")
    found = detectors.read(workdir)
    if found and (not runs.holds_classifier(workdir) or (rows and found.gives(rows))):
        return finder.of(workdir, found, own_code.stored_config(workdir, found.manifest, trust, ()))
    # Only now, since importing a classifier's libraries takes as long as to hear an hour.
    from jaxaudio.run import classifier

    return classifier.load(workdir, found, networks, trust)
