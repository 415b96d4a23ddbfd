"""`jaxaudio review`."""

import argparse
import logging
import threading
import webbrowser
from pathlib import Path

from jaxaudio.review import server
from jaxaudio.review.clips import Span
from jaxaudio.review.desk import Desk
from jaxaudio.survey import sites


def main(args: argparse.Namespace) -> int:
    layout = sites.Layout(args.deployments, args.zone, args.day_starts)
    desk = Desk(args.table, args.audio, layout, args.examples and _examples(args.examples))
    running = server.start(desk, args.port)
    logging.getLogger("waitress.queue").setLevel(logging.ERROR)  # A grid asks for many at once.
    print(f"Review: {running.url}\nVerdicts: {desk.ledger.path}\nCtrl-C stops it.", flush=True)
    if not args.no_browser:
        threading.Thread(target=webbrowser.open, args=[running.url], daemon=True).start()
    running.server.run()
    print(f"\nVerdicts so far: {len(desk.ledger.verdicts)}.")
    return 0


def _examples(data: Path) -> dict[str, Span]:
    """Returns a clip of each class that is of its usual length."""
    from jaxaudio.data import dataset, lookup  # Slow to import, and seldom needed here.

    clips = dataset.Corpus(lookup.listings([data], loose=True)).clips
    in_order = clips.assign(seconds=dataset.durations(clips)).sort_values("seconds")
    middles = (own.iloc[len(own) // 2] for _, own in in_order.groupby("label"))
    return {
        own.label: Span(
            own.file,
            float(own.start / own.sample_rate),
            float(own.stop / own.sample_rate),
            channel=int(own.channel),
        )
        for own in middles
    }
