"""`jaxaudio search`."""

import argparse
import sys

from jaxaudio.data import dataset, lookup
from jaxaudio.predict import output, searching
from jaxaudio.run import process


def main(args: argparse.Namespace) -> int:
    process.set_up()
    searching.check(args.output)
    array = output.array(args.output, args.slurm)
    listing = lookup.listings([args.examples], loose=True)
    print(listing.notes[0], file=sys.stderr)
    found = searching.search(dataset.Corpus(listing), args.audio, args.channel, args.seed, array)
    searching.write(args.output, found, args.channel)

    for problem in found.skipped:
        print(f"Skipped: {problem.path} {problem.problem}", file=sys.stderr)
    hours = sum(own.frames / own.sample_rate for own in found.recordings) / 3600
    print(f"Events: {len(found.rows)} in {hours:.3g} h, best first.")
    for note in found.notes:
        print(f"Note: {note}")
    print(f"Output: {args.output.resolve()}\nCheck them with jaxaudio review.")
    return int(bool(found.skipped))
