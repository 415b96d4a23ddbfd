"""`jaxaudio review`."""

import argparse
import gc
import logging
import threading
import webbrowser
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from jaxaudio.storage import detections
from jaxaudio.survey import table


def main(args: argparse.Namespace) -> int:
    gc.disable()  # Nearly all that is made while starting is kept, so collecting only takes time.
    try:
        desk, running = _start(args)
    finally:
        gc.enable()
    logging.getLogger("waitress.queue").setLevel(logging.ERROR)  # A grid asks for many at once.
    running.server.run()
    print(f"\nVerdicts so far: {len(desk.ledger.verdicts)}.")
    return 0


def _start(args: argparse.Namespace) -> tuple[Any, Any]:
    """Returns the desk and its server, once the user has been sent to the page."""
    with ThreadPoolExecutor(1) as pool:
        # A large table takes about as long to read as the rest does to import.
        reading = pool.submit(table.read, args.table)
        from jaxaudio.review import examples, server
        from jaxaudio.review.desk import Desk
        from jaxaudio.survey import recordings, sites

        record = detections.beside(args.table)
    found, layout = reading.result(), sites.Layout(args.deployments, args.zone, args.day_starts)
    given = examples.of(args.examples) if args.examples else {}
    desk = Desk(found, recordings.Recordings(found, record, args.audio), layout, given)
    running = server.start(desk, args.port)

    print(f"Review: {running.url}\nVerdicts: {desk.ledger.path}\nCtrl-C stops it.", flush=True)
    if not args.no_browser:
        threading.Thread(target=webbrowser.open, args=[running.url], daemon=True).start()
    about = desk.about()
    desk.upcoming(about["classes"][0]["label"], about["queue"], 1)  # Sorts while the browser opens.
    return desk, running
