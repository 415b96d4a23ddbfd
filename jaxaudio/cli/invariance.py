"""`jaxaudio invariance`."""

import argparse
from pathlib import Path

import numpy as np

from jaxaudio.cli import report
from jaxaudio.data import dataset, lookup, synthetic
from jaxaudio.diagnostics import invariance
from jaxaudio.errors import UserError
from jaxaudio.report import invariance as reading
from jaxaudio.run import job, own_code, process
from jaxaudio.storage import files, runs

FOLDER = "invariance"


def main(args: argparse.Namespace) -> int:
    process.set_up()
    run = runs.read(args.workdir)
    trained = run.results.dropna(subset="accuracy")
    if trained.empty:
        raise UserError(f"Every network in {args.workdir} diverged. Train again.")
    recipe = own_code.stored_config(args.workdir, run.manifest, args.trust, own_code.ALL_PARTS)
    own_code.check_unchanged(args.workdir, run, recipe)
    if not (args.data or args.source):
        args.data = _stored_data(run, args.workdir)
    corpus = dataset.Corpus(lookup.listing(args.data, args.source, args.read_as))
    ready = job.prepare(recipe, corpus)
    if not _has_the_clips(ready, run):
        raise UserError(
            f"{args.data} is not the data that {args.workdir} was trained on. Give the same data "
            "after the folder."
        )

    seed, name = int(trained.seed.iloc[0]), trained.fold.iloc[0]
    fold = run.manifest["folds"].index(name)
    tables = invariance.measure(ready, fold, runs.read_weights(args.workdir, seed, fold))
    for table_name, table in tables.items():
        files.write_table(args.workdir / FOLDER / f"{table_name}.csv", table)
    about = f"{len(invariance.sample(ready, fold))} training clips, in seed {seed} of fold {name}"
    notes = [f"Note: {note}" for note in corpus.notes]
    text = "\n".join([f"{ready.name}: {about}.", *reading.sentences(**tables), *notes])
    report.publish(args.workdir / FOLDER, reading.html(ready.name, about, **tables), text)
    return 0


def _has_the_clips(ready: job.Job, run: runs.Run) -> bool:
    columns = ["file_digest", "label"]
    trained = [run.clips(name, "train").tolist() for name in run.manifest["folds"]]
    return (
        ready.clips[columns].to_numpy().tolist() == run.data[columns].to_numpy().tolist()
        and np.allclose(ready.clips.start / ready.clips.sample_rate, run.data.start_s)
        and [fold.train.tolist() for fold in ready.folds] == trained
    )


def _stored_data(run: runs.Run, workdir: Path) -> Path:
    if run.manifest["data"] in synthetic.SETS:
        return Path(run.manifest["data"])
    if not ((source := run.manifest.get("source")) and Path(source).exists()):
        raise UserError(
            f"{workdir} holds no audio, and its data, {source or run.manifest['data']}, cannot be "
            "found. Say where it is: jaxaudio invariance DIR DATA."
        )
    return Path(source)
