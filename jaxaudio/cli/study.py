"""`jaxaudio study`."""

import argparse
import datetime
import sys
from pathlib import Path

from jaxaudio.cli import report, train
from jaxaudio.errors import UserError
from jaxaudio.studies import catalogue, cells, cost, findings, folder
from jaxaudio.train import devices


def main(args: argparse.Namespace) -> int:
    if args.list:
        for name, question in catalogue.built_in().items():
            print(f"{name:20} {question}")
        return 0
    if not (args.study and args.workdir):
        raise UserError("Give a study's name or file, and --workdir. --list shows the names.")
    devices.use_all_cores()
    catalogue.find(args.study)  # A mistyped name should not wait for the data.
    with train.corpus(args) as corpus:
        plan = catalogue.plan(
            args.study, corpus, size=args.size, recipe=args.config, overrides=args.overrides
        )
        return _dry_run(plan, args.workdir) if args.dry_run else _run(plan, args.workdir)


def _dry_run(plan: catalogue.Plan, workdir: Path) -> int:
    table = cost.estimate(plan, workdir)
    for row in table.itertuples():
        print(f"{_clock(row.seconds):>8}  {row.arm}: {row.changes} ({row.status})")
    print(
        f"{len(table)} cells of {len(plan.base.replicas)} networks each. Estimated time on this "
        f"machine: {_clock(table.seconds.sum())} (h:mm:ss)."
    )
    return 0


def _run(plan: catalogue.Plan, workdir: Path) -> int:
    outcomes: list[cells.Trained | str] = []
    with folder.claim(workdir, plan):
        for number, cell in enumerate(plan.study.cells, start=1):
            name = f"{cell.arm}: {cells.describe(cell)}"
            print(f"Cell {number} of {len(plan.study.cells)}. {name}", file=sys.stderr)
            try:
                outcomes.append(cells.train(cells.prepare(plan, cell), workdir))
            except Exception as error:  # It may be the user's code. The other cells still count.
                outcomes.append(cells.failure(error))
                print(f"It failed, and is left out: {outcomes[-1]}", file=sys.stderr)
        folder.finish(workdir, plan, findings.tables(plan.study, outcomes))
        report.publish_studies(workdir, only=plan.name)
    return int(any(isinstance(outcome, str) for outcome in outcomes))


def _clock(seconds: float) -> str:
    return str(datetime.timedelta(seconds=round(seconds)))
