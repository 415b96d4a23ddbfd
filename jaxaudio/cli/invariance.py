"""`jaxaudio invariance`."""

import argparse
from pathlib import Path

from jaxaudio import config
from jaxaudio.analysis import invariance
from jaxaudio.cli import report
from jaxaudio.data import dataset, lookup, synthetic
from jaxaudio.errors import UserError
from jaxaudio.report import invariance as reading
from jaxaudio.train import devices, files, folder, job

FOLDER = "invariance"


def main(args: argparse.Namespace) -> int:
    devices.set_up()
    run = folder.read(args.workdir)
    trained = run.results.dropna(subset="accuracy")
    if trained.empty:
        raise UserError(f"Every network in {args.workdir} diverged. Train again.")
    if not (args.data or args.source):
        args.data = _stored_data(run, args.workdir)
    corpus = dataset.Corpus(lookup.listing(args.data, args.source))
    ready = job.prepare(config.restore(run.manifest["config"]), corpus)
    if ready.fingerprint != run.manifest["fingerprint"]:
        raise UserError(
            f"{args.data} is not the data that {args.workdir} was trained on, or your own model "
            "has changed since. Give the same data after the folder."
        )

    seed, name = int(trained.seed.iloc[0]), trained.fold.iloc[0]
    fold = run.manifest["folds"].index(name)
    tables = invariance.measure(ready, fold, folder.read_weights(args.workdir, seed, fold))
    for table_name, table in tables.items():
        files.write_table(args.workdir / FOLDER / f"{table_name}.csv", table)
    about = f"{len(invariance.sample(ready, fold))} training clips, in seed {seed} of fold {name}"
    text = "\n".join([f"{ready.name}: {about}.", *reading.sentences(**tables)])
    report.publish(args.workdir / FOLDER, reading.html(ready.name, about, **tables), text)
    return 0


def _stored_data(run: folder.Run, workdir: Path) -> Path:
    if run.manifest["data"] in synthetic.SETS:
        return Path(run.manifest["data"])
    if not ((source := run.manifest.get("source")) and Path(source).exists()):
        raise UserError(
            f"{workdir} holds no audio, and its data, {source or run.manifest['data']}, cannot be "
            "found. Say where it is: jaxaudio invariance DIR DATA."
        )
    return Path(source)
