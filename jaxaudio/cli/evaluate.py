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
    networks = (model if found.events is None else model.answering("events")).networks
    print(f"{corpus.name}: {found.predictions.counted.sum()} {unit}. Networks: {networks}.")
    for line in detector.lines(found.event_scores):
        print(line)
    print(f"Accuracy: {found.accuracy.mean:.3f} ({summary.interval(found.accuracy)})")
    print(f"Mean average precision: {found.by_class.average_precision.mean():.3f}")
    tables = {
        f"By class, of {unit} at the run's thresholds": found.by_class,
        "Events, which are right if they share 30% of their union with a marked one": found.events,
    }
    for title, table in tables.items():
        if table is not None:
            print(f"\n{title}:\n{summary.columns(table)}")
    for note in found.notes:
        print(f"Note: {note}")
    return 0
