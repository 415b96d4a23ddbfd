"""`jaxaudio study`."""

import argparse
import datetime
import functools
import sys
from pathlib import Path

from jaxaudio.cli import report
from jaxaudio.data import dataset, lookup
from jaxaudio.errors import UserError
from jaxaudio.storage import studies
from jaxaudio.studies import catalogue, cells, cluster, cost, findings
from jaxaudio.train import devices


def main(args: argparse.Namespace) -> int:
    if args.list:
        for name, question in catalogue.built_in().items():
            print(f"{name:20} {question}")
        return 0
    if not (args.study and args.workdir):
        raise UserError("Give a study's name or file, and --workdir. --list shows the names.")
    catalogue.find(args.study)  # A mistyped name should not wait for the data.
    executor = None if args.slurm is None else cluster.slurm(args.workdir, args.slurm)
    plan = _plan(args)
    if args.dry_run:
        return _dry_run(plan, args.workdir)
    print(plan.notes[0], file=sys.stderr)
    with studies.claim(args.workdir, plan.corpus.fingerprint, plan.about()):
        replan = functools.partial(_plan, args)
        lost = cluster.train(executor, plan, replan, args.workdir) if executor else {}
        return _run(plan, args.workdir, lost)


def _plan(args: argparse.Namespace) -> catalogue.Plan:
    devices.set_up()  # Also in each of a cluster's workers.
    corpus = dataset.Corpus(lookup.listing(args.data, args.source, args.read_as))
    return catalogue.plan(
        args.study, corpus, size=args.size, recipe=args.config, overrides=args.overrides
    )


def _dry_run(plan: catalogue.Plan, workdir: Path) -> int:
    table = cost.estimate(plan, workdir)
    for row in table.itertuples():
        print(f"{_clock(row.seconds):>8}  {row.arm}: {row.changes} ({row.status})")
    print(
        f"{len(table)} cells of {len(plan.base.replicas)} networks each. Estimated time on this "
        f"machine: {_clock(table.seconds.sum())} (h:mm:ss)."
    )
    for note in plan.notes:
        print(f"Note: {note}")
    return 0


def _run(plan: catalogue.Plan, workdir: Path, lost: dict[int, str]) -> int:
    """Trains or reads each cell but the `lost` ones, which have failed on a cluster."""
    outcomes: list[cells.Trained | str] = []
    for index, cell in enumerate(plan.study.cells):
        name = f"{cell.arm}: {cells.describe(cell)}"
        print(f"Cell {index + 1} of {len(plan.study.cells)}. {name}", file=sys.stderr)
        outcomes.append(lost.get(index) or cells.attempt(plan, cell, workdir))
        if isinstance(outcomes[-1], str):
            print(f"It failed, and is left out: {outcomes[-1]}", file=sys.stderr)
    studies.finish(workdir, plan.about(), findings.tables(plan.study, outcomes))
    report.publish_studies(workdir, only=plan.name)
    return int(any(isinstance(outcome, str) for outcome in outcomes))


def _clock(seconds: float) -> str:
    return str(datetime.timedelta(seconds=round(seconds)))
