"""`jaxaudio predict`."""

import argparse
import functools
import sys
from pathlib import Path

import pandas as pd

from jaxaudio.data import inventory
from jaxaudio.errors import UserError
from jaxaudio.predict import batch, detect, formats, output, shares
from jaxaudio.predict.listening import Listening
from jaxaudio.report import detections
from jaxaudio.run import opening, process
from jaxaudio.run.finder import Finder
from jaxaudio.run.model import Model
from jaxaudio.storage import files
from jaxaudio.storage.detections import Record

_MOST_LISTED = 10


def main(args: argparse.Namespace) -> int:
    process.set_up()
    options = detect.Options(
        args.rows, args.hop, args.threshold, args.gap, args.channel, args.precision
    )
    (recordings, left_out), target = inventory.recordings(args.audio), args.output.resolve()
    page, listed = output.beside(target, "review.html"), output.beside(target, "problems.csv")
    tables = [target]
    if args.format == "audacity":
        if target.suffix.lower() == ".txt" and len(recordings) > 1:
            raise UserError("Audacity needs a file for each recording. Give --output a folder.")
        tables = formats.label_files(target, [file.resolve() for file in recordings])
    output.check(target, [*tables, page, listed])
    array = output.array(target, args.slurm)
    load = functools.partial(_load, args.workdir.absolute(), args.networks, args.trust, args.rows)
    model = opening.load(args.workdir, args.networks, args.trust, args.rows)
    model.channel(args.channel)  # A bad one should not wait for the audio, nor a bad precision.
    options.decision(model)

    with output.claim(target, model, options, args.format, recordings) as record:
        closed = batch.unreadable_folders(left_out)
        if array:
            shares.hear(array, load, options, recordings, record)
        problems = closed + batch.run(Listening(model, options, record), recordings)
        for problem in problems[:_MOST_LISTED]:
            kind = "Skipped" if problem.skipped else "Note"
            print(f"{kind}: {problem.path} {problem.problem}", file=sys.stderr)
        ever = closed + batch.problems_of(record)
        if ever:
            output.write(target, listed, [files.as_csv(pd.DataFrame(ever)).decode()])
        else:
            listed.unlink(missing_ok=True)
        skipped = sum(problem.skipped for problem in problems)
        if skipped - len(closed) == len(recordings):
            raise UserError(f"None of the recordings can be read. {listed} says why.")
        _write_tables(args.format, target, record, model, options)
        html, count = detections.page(model, record, options, ever, left_out.named())
        output.write(target, page, [html])

    heard = record.recordings.values()
    hours = sum(own.frames / own.sample_rate for own in heard) / 3600
    earlier = len(heard) - (len(recordings) - skipped + len(closed))
    kept = f" Of those, {earlier} were given to earlier commands." if earlier > 0 else ""
    print(f"Recordings: {len(heard)}, of {hours:.3g} h.{kept}")
    print(f"Detections: {count} {'events' if args.rows == 'events' else 'windows'}.")
    if args.rows != "events" and isinstance(model, Finder):
        print("Note: A call can be in two windows. To count each call once, give --rows=events.")
    for note in left_out.sentences() + model.caveats():
        print(f"Note: {note}")
    print(f"Output: {target}\nA few to hear: {page}")
    if ever:
        lost = f"Skipped {skipped} of {len(recordings) + len(closed)} files. " if skipped else ""
        print(f"{lost}Problems: {listed}")
    return int(skipped > 0)


def _load(workdir: Path, networks: int | None, trust: list[str], rows: str) -> Model:
    """Opens the run in one of a cluster's jobs."""
    process.set_up()
    return opening.load(workdir, networks, trust, rows)


def _write_tables(
    form: str, target: Path, record: Record, model: Model, options: detect.Options
) -> None:
    batch.check_whole(record)
    frontend, nyquist_hz = model.config.frontend, model.config.data.sample_rate / 2
    band_hz = frontend.get("low_hz") or 0.0, frontend.get("high_hz") or nyquist_hz
    channel = model.channel(options.channel)
    contents = formats.contents(form, target, record, model.decision.names, band_hz, channel)
    for path, content in contents.items():
        output.write(target, path, content())
