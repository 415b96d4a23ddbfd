"""Fits one study to several data sets, which must be independent for their answers to be pooled."""

import collections
import itertools
from collections.abc import Sequence
from pathlib import Path

from jaxaudio.errors import UserError
from jaxaudio.storage import pools
from jaxaudio.studies.catalogue import Plan


def homes(plans: Sequence[Plan], workdir: Path) -> dict[str, Path]:
    """Returns each set's study folder, by a name that no other set has."""
    for a, b in itertools.combinations((plan.corpus for plan in plans), 2):
        if shared := {*a.clips.file_digest} & {*b.clips.file_digest}:
            raise UserError(
                f"{a.source} and {b.source} have the same audio in {len(shared)} of their files, "
                "so pooling would count it twice. Give sets that share none."
            )
    seen: collections.Counter[str] = collections.Counter()
    found = {}
    for corpus in (plan.corpus for plan in plans):
        seen[corpus.name] += 1
        name = corpus.name if seen[corpus.name] == 1 else f"{corpus.name} ({seen[corpus.name]})"
        found[name] = pools.home(workdir, corpus.name, corpus.fingerprint)
    return found
