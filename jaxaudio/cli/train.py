"""`jaxaudio train`."""

import argparse
import contextlib
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from jaxaudio import cache, config
from jaxaudio.cli import report
from jaxaudio.data import dataset, sources, synthetic
from jaxaudio.train import devices, fit, job


def main(args: argparse.Namespace) -> int:
    set_up_jax()
    recipe = config.load(args.config, args.overrides)
    with corpus(args) as clips:
        ready = job.prepare(recipe, clips)
    print(f"Read {len(ready.clips)} clips of {len(ready.classes)} classes.", file=sys.stderr)
    run = fit.fit(ready, args.workdir)
    report.publish_run(run, args.workdir)
    return int(run.results.accuracy.isna().any())  # A script must notice divergence too.


def set_up_jax() -> None:
    devices.use_all_cores()
    cache.keep_programs()


@contextlib.contextmanager
def corpus(args: argparse.Namespace) -> Iterator[dataset.Corpus]:
    """The clips that DATA and --source stand for. Synthetic ones last only this long."""
    with tempfile.TemporaryDirectory() as scratch:
        name = str(args.data or "synthetic-calls")
        if name in synthetic.SETS and not (args.source or (args.data and args.data.exists())):
            path = synthetic.SETS[name](Path(scratch, name))
        elif args.source or not args.data.exists():
            from jaxaudio.data import named  # tensorflow-datasets is slow to import.

            path = named.fetch(args.data.as_posix() if args.data else "", args.source)
        else:
            path = args.data
        yield dataset.Corpus(sources.find(path))
