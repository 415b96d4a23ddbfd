"""`jaxaudio report`."""

import argparse
from pathlib import Path

from jaxaudio.invariant import run as autoencoder
from jaxaudio.report import answer, invariant, page, summary
from jaxaudio.studies import folder as studies
from jaxaudio.train import files, folder, ownership


def main(args: argparse.Namespace) -> int:
    if (args.workdir / studies.MANIFEST).exists():
        publish_studies(args.workdir)
    elif "classes" in folder.read_manifest(args.workdir):
        publish_run(folder.read(args.workdir), args.workdir)
    else:
        publish_autoencoder(autoencoder.load(args.workdir), args.workdir)
    return 0


def publish_run(run: folder.Run, workdir: Path) -> None:
    found = summary.summarize(run)
    publish(workdir, page.run(run, found), summary.text(run, found))


def publish_autoencoder(trained: autoencoder.Trained, workdir: Path) -> None:
    publish(workdir, invariant.html(trained), invariant.text(trained))


def publish_studies(workdir: Path, only: str | None = None) -> None:
    """Puts all the folder's studies on the page. Prints the answer of `only`, or else of all."""
    found = studies.read(workdir)
    texts = [answer.text(study) for study in found if only in (None, study.manifest["name"])]
    publish(workdir, page.studies(found), "\n\n".join(texts))


def publish(workdir: Path, html: str, text: str) -> None:
    """Writes a folder's page, and prints `text` and where the page is."""
    path = workdir / ownership.REPORT
    files.write(path, html.encode())
    print(f"{text}\nReport: {path.resolve()}")
