"""`jaxaudio search`."""

import argparse
import sys

from jaxaudio.data import dataset, lookup
from jaxaudio.predict import formats, searching
from jaxaudio.run import process
from jaxaudio.storage import files


def main(args: argparse.Namespace) -> int:
    process.set_up()
    files.check_new(args.output)
    listing = lookup.listings([args.examples], loose=True)
    print(listing.notes[0], file=sys.stderr)
    found = searching.search(dataset.Corpus(listing), args.audio, args.channel, args.seed)
    files.check_new(args.output)
    files.write(args.output, formats.as_csv(found.rows, header=True).encode())

    for problem in found.skipped:
        print(f"Skipped: {problem.path} {problem.problem}", file=sys.stderr)
    print(f"Events: {len(found.rows)} in {found.hours:.3g} h, best first.")
    for note in found.notes:
        print(f"Note: {note}")
    print(f"Output: {args.output.resolve()}")
    return int(bool(found.skipped))
