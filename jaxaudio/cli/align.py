"""`jaxaudio align`."""

import argparse

from jaxaudio.music import align, pieces
from jaxaudio.report import music
from jaxaudio.run import process
from jaxaudio.storage import files


def main(args: argparse.Namespace) -> int:
    process.set_up()
    plot = args.output.with_name(f"{args.output.stem}.plot.png")
    files.check_new(args.output, plot)
    found = pieces.time_map(*pieces.hear([args.a, args.b], args.run, args.trust))
    picture = music.alignment(found)
    files.write_table(args.output, found.table.round(4))
    files.write(plot, picture)
    print(
        f"Confidence: {found.confidence:.2f}, from 0 (no better than backwards) to 1 (identical)."
    )
    if (found.confidence or 0) < align.LEAST_CONFIDENCE:
        print(
            "Warning: low confidence. These may not be the same piece; do not trust the time map."
        )
    print(f"Time map: {args.output.resolve()}\nPlot: {plot.resolve()}")
    return 0
