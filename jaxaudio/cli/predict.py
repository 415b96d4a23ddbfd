"""`jaxaudio predict`."""

import argparse
import sys

import pandas as pd

from jaxaudio.errors import UserError
from jaxaudio.predict import batch, detect, ensemble, formats, output
from jaxaudio.report import review
from jaxaudio.train import devices, files

_MOST_LISTED = 10


def main(args: argparse.Namespace) -> int:
    devices.set_up()
    options = detect.Options(args.rows, args.hop, args.threshold, args.gap)
    recordings, target = batch.find(args.audio), args.output.resolve()
    page, listed = output.beside(target, "review.html"), output.beside(target, "problems.csv")
    audacity = args.format == "audacity"
    tables = formats.label_files(target, recordings).values() if audacity else [target]
    output.check(target, [*tables, page, listed])
    model = ensemble.load(args.workdir, args.networks)

    with output.claim(target, model, options, args.format) as parts:
        done, problems = batch.run(model, recordings, options, parts)
        for problem in problems[:_MOST_LISTED]:
            print(
                f"{'Skipped' if problem.skipped else 'Note'}: {problem.path} {problem.problem}",
                file=sys.stderr,
            )
        if problems:
            output.write(
                target, listed, [files.as_text(pd.DataFrame(problems)).to_csv(index=False)]
            )
        else:
            listed.unlink(missing_ok=True)
        if not done:
            raise UserError(f"None of the recordings can be read. {listed} says why.")
        frontend, names = model.config.frontend, detect.names(model)
        band = (
            frontend.get("low_hz") or 0.0,
            frontend.get("high_hz") or model.config.data.sample_rate / 2,
        )
        for path, content in formats.contents(args.format, target, done, names, band).items():
            output.write(target, path, content())
        output.write(target, page, [review.html(model, done, options, problems)])

    hours = sum(one.header.frames / one.header.sample_rate for one in done) / 3600
    print(f"Recordings: {len(done)}, of {hours:.3g} h. Networks: {model.networks}.")
    for caveat in model.caveats():
        print(f"Note: {caveat}")
    print(f"Output: {target}\nReview: {page}")
    skipped = sum(problem.skipped for problem in problems)
    if problems:
        lost = f"Skipped {skipped} of {len(recordings)} files. " * bool(skipped)
        print(f"{lost}Problems: {listed}")
    return int(skipped > 0)
