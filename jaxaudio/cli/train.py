"""`jaxaudio train`."""

import argparse
import sys

from jaxaudio.cli import report
from jaxaudio.data import dataset, lookup
from jaxaudio.errors import UserError
from jaxaudio.music import examples
from jaxaudio.music import run as autoencoder
from jaxaudio.report import page
from jaxaudio.run import config, process, whole
from jaxaudio.run.networks import AUTOENCODER
from jaxaudio.storage import runs


def main(args: argparse.Namespace) -> int:
    process.set_up()
    recipe = config.load(args.config, args.overrides)
    if recipe.model.name == AUTOENCODER:
        if len(args.data) != 1 or args.background:
            raise UserError("An autoencoder needs DATA, and only one. Give a folder of recordings.")
        trained = autoencoder.train(*examples.prepare(recipe, args.data[0]), args.workdir)
        report.publish_autoencoder(trained, args.workdir)
        return 0
    listing = lookup.listings(args.data, args.source, args.read_as, loose=bool(args.background))
    whole.train(recipe, dataset.Corpus(listing), args.workdir, args.background, say=_say)
    report.publish(args.workdir, *page.run(args.workdir, said=listing.notes[:1]))
    is_classifier = runs.holds_classifier(args.workdir)  # A script must notice divergence too.
    return int(is_classifier and runs.read_table(args.workdir, "results").accuracy.isna().any())


def _say(text: str) -> None:
    print(text, file=sys.stderr)
