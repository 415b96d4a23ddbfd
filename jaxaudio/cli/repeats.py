"""`jaxaudio repeats`."""

import argparse
import math

from jaxaudio.errors import UserError
from jaxaudio.music import pieces
from jaxaudio.predict import formats
from jaxaudio.report import music
from jaxaudio.run import process
from jaxaudio.storage import files


def main(args: argparse.Namespace) -> int:
    process.set_up()
    plot = args.output.with_name(f"{args.output.stem}.plot.png")
    files.check_new(args.output, plot)
    if args.shortest is not None and not 0 < args.shortest < math.inf:
        raise UserError(f"--shortest is {args.shortest}. Give a number of seconds above 0.")
    (piece,) = pieces.hear([args.audio], args.run, args.trust)
    found = pieces.with_motifs(pieces.repeated(piece, args.shortest), piece, args.shortest)
    rows, picture = found.table.round(4), music.repeats(found)
    if args.format == "audacity":
        labels = rows.assign(label=rows.pattern.map("pattern {}".format))
        files.write(args.output, formats.audacity(labels).encode())
    else:
        files.write_table(args.output, rows)
    files.write(plot, picture)
    found_some = f"Patterns: {rows.pattern.nunique()}, heard {len(rows)} times in all."
    print(found_some if len(rows) else "No repeats were found.")
    print(f"Output: {args.output.resolve()}\nPlot: {plot.resolve()}")
    return 0
