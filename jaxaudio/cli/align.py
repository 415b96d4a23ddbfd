"""`jaxaudio align`."""

import argparse

from jaxaudio.invariant import align, tasks
from jaxaudio.report import invariant
from jaxaudio.storage import files
from jaxaudio.train import devices


def main(args: argparse.Namespace) -> int:
    devices.set_up()
    plot = args.output.with_name(f"{args.output.stem}.plot.png")
    files.check_new(args.output, plot)
    found = tasks.time_map(*tasks.hear([args.a, args.b], args.run, args.trust))
    picture = invariant.alignment(found)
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
