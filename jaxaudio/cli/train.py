"""`jaxaudio train`."""

import argparse
import sys

from jaxaudio.cli import report
from jaxaudio.data import dataset, lookup
from jaxaudio.errors import UserError
from jaxaudio.music import examples
from jaxaudio.music import run as autoencoder
from jaxaudio.run import config, fit, job, process
from jaxaudio.run.networks import AUTOENCODER


def main(args: argparse.Namespace) -> int:
    process.set_up()
    recipe = config.load(args.config, args.overrides)
    if recipe.model.name == AUTOENCODER:
        if not args.data:
            raise UserError("An autoencoder needs DATA. Give a folder of recordings.")
        trained = autoencoder.train(*examples.prepare(recipe, args.data), args.workdir)
        report.publish_autoencoder(trained, args.workdir)
        return 0
    listing = lookup.listing(args.data, args.source, args.read_as)
    ready = job.prepare(recipe, dataset.Corpus(listing))
    print(listing.notes[0], file=sys.stderr)
    run = fit.fit(ready, args.workdir)
    report.publish_run(run, args.workdir)
    return int(run.results.accuracy.isna().any())  # A script must notice divergence too.
