"""`jaxaudio evaluate`."""

import argparse

from jaxaudio.data import dataset, lookup
from jaxaudio.predict import evaluation
from jaxaudio.report import detector, summary
from jaxaudio.run import opening, process
from jaxaudio.storage import files


def main(args: argparse.Namespace) -> int:
    process.set_up()
    files.check_new(args.output)
    model = opening.load(args.workdir, args.networks, args.trust)
    corpus = dataset.Corpus(lookup.listing(args.data, args.source, args.read_as))
    found = evaluation.evaluate(model, corpus, args.channel, args.precision)
    if args.output:
        files.write_table(args.output, found.predictions)

    unit = "clips" if found.events is None else "windows"
    if found.events is not None:
        print(f"{corpus.name}, by whole events:", *detector.lines(found.event_scores), sep="\n")
        print(f"{summary.columns(found.events)}\n")
    print(f"{corpus.name}, by its {found.predictions.counted.sum()} {unit}:")
    print(f"Accuracy: {found.accuracy.mean:.3f} ({summary.interval(found.accuracy)})")
    print(f"Mean average precision: {found.by_class.average_precision.mean():.3f}")
    print(summary.columns(found.by_class))
    for note in found.notes:
        print(f"Note: {note}")
    return 0
