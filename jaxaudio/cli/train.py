"""`jaxaudio train`."""

import argparse
import sys
import tempfile
from pathlib import Path

from jaxaudio import config
from jaxaudio.cli import report
from jaxaudio.data import sources, synthetic
from jaxaudio.train import devices, fit, job


def main(args: argparse.Namespace) -> int:
    devices.use_all_cores()
    recipe = config.load(args.config, args.overrides)
    with tempfile.TemporaryDirectory() as scratch:
        listing = sources.find(args.data or synthetic.write(Path(scratch, "synthetic-calls")))
        ready = job.prepare(recipe, listing)
    print(f"Read {len(ready.clips)} clips of {len(ready.classes)} classes.", file=sys.stderr)
    run = fit.fit(ready, args.workdir)
    report.publish(run, args.workdir)
    return int(run.results.accuracy.isna().any())  # A script must notice divergence too.
