"""`jaxaudio report`."""

import argparse
from pathlib import Path

from jaxaudio.report import page, summary
from jaxaudio.train import files, folder


def main(args: argparse.Namespace) -> int:
    publish(folder.read(args.workdir), args.workdir)
    return 0


def publish(run: folder.Run, workdir: Path) -> None:
    """Writes the page, and prints the summary and where the page is."""
    found = summary.summarize(run)
    path = workdir / folder.REPORT
    files.write(path, page.render(run, found).encode())
    print(f"{summary.text(run, found)}\nReport: {path.resolve()}")
