"""`jaxaudio report`."""

import argparse
from pathlib import Path

from jaxaudio.music import run as autoencoder
from jaxaudio.report import answer, music, page, pooled
from jaxaudio.storage import claims, files, runs, studies


def main(args: argparse.Namespace) -> int:
    if (args.workdir / claims.STUDY).exists():
        publish_studies(args.workdir)
    elif (args.workdir / claims.POOL).exists():
        publish_pooled(args.workdir)
    elif runs.holds_autoencoder(args.workdir):
        publish_autoencoder(autoencoder.load(args.workdir, args.trust), args.workdir)
    else:
        publish(args.workdir, *page.run(args.workdir))
    return 0


def publish_autoencoder(trained: autoencoder.Trained, workdir: Path) -> None:
    publish(workdir, music.html(trained), music.text(trained))


def publish_studies(workdir: Path, only: str | None = None) -> None:
    """Puts all the folder's studies on the page. Prints the answer of `only`, or else of all."""
    found = studies.read(workdir)
    texts = [answer.text(study) for study in found if only in (None, study.manifest["name"])]
    publish(workdir, page.studies(found), "\n\n".join(texts))


def publish_pooled(workdir: Path, only: str | None = None) -> None:
    found = pooled.write(workdir)
    texts = [pooled.text(study) for study in found if only in (None, study.manifest["name"])]
    print("\n\n".join(texts), f"Report: {(workdir / claims.REPORT).resolve()}", sep="\n")


def publish(workdir: Path, html: str, text: str) -> None:
    """Writes a folder's page, and prints `text` and where the page is."""
    path = workdir / claims.REPORT
    files.write(path, html.encode())
    print(f"{text}\nReport: {path.resolve()}")
