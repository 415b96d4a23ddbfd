"""`jaxaudio study`."""

import argparse
import datetime
import functools
import os
import shlex
import sys
from pathlib import Path

from jaxaudio import slurm
from jaxaudio.cli import report
from jaxaudio.data import dataset, lookup
from jaxaudio.errors import UserError
from jaxaudio.report import page
from jaxaudio.run import own_code, process
from jaxaudio.storage import claims, files, pools, studies
from jaxaudio.studies import catalogue, cluster, conduct, cost, findings, several
from jaxaudio.studies.cells import Trained


def main(args: argparse.Namespace) -> int:
    if args.list:
        for name, question in catalogue.built_in().items():
            print(f"{name:20} {question}")
        return 0
    if not (args.study and args.workdir):
        raise UserError("Give a study's name or file, and --workdir. --list shows the names.")
    catalogue.find(args.study)  # A mistyped name should not wait for the data.
    if len(args.data) > 1:
        return _on_several(args)
    args.data = next(iter(args.data), None)
    array = _array(args)
    plan = _plan(args, args.data)
    if args.dry_run:
        return _dry_run(plan, args.workdir)
    outcomes = _conduct(args, args.data, plan, array, args.workdir)
    report.publish_studies(args.workdir, only=plan.name)
    if best := findings.winner(outcomes):
        cell = next(c for c, own in zip(plan.study.cells, outcomes, strict=True) if own is best)
        print(f"Best on validation clips: {cell.arm}. To train it for predict:")
        print(f"  {_winner_command(args, plan, bool(best.config and own_code.names(best.config)))}")
    return _status(outcomes)


def _on_several(args: argparse.Namespace) -> int:
    if args.source:
        raise UserError("--source is for one named data set. Give each set's own folder as DATA.")
    array, plans = _array(args), [_plan(args, data) for data in args.data]
    homes = several.homes(plans, args.workdir)
    if args.dry_run:
        for plan, (name, home) in zip(plans, homes.items(), strict=True):
            print(f"{name}:")
            _dry_run(plan, home)
        return 0
    outcomes = []
    with pools.claim(args.workdir):
        for data, plan, home in zip(args.data, plans, homes.values(), strict=True):
            outcomes += _conduct(args, data, plan, array, home)
            files.write(home / claims.REPORT, page.studies(studies.read(home)).encode())
        pools.finish(args.workdir, plans[0].name, homes)
        report.publish_pooled(args.workdir, only=plans[0].name)
    return _status(outcomes)


def _array(args: argparse.Namespace) -> slurm.Array | None:
    return None if args.slurm is None else slurm.array(args.workdir / studies.SLURM, args.slurm)


def _conduct(
    args: argparse.Namespace,
    data: Path | None,
    plan: catalogue.Plan,
    array: slurm.Array | None,
    home: Path,
) -> list[Trained | str]:
    say, replan = functools.partial(print, file=sys.stderr), functools.partial(_plan, args, data)
    say(plan.notes[0])
    ahead = functools.partial(cluster.train, array, plan, replan, home) if array else None
    with conduct.claim(plan, home):
        return conduct.run(plan, home, say, ahead)


def _status(outcomes: list[Trained | str]) -> int:
    return int(any(isinstance(outcome, str) for outcome in outcomes))


def _winner_command(args: argparse.Namespace, plan: catalogue.Plan, has_own_code: bool) -> str:
    file = studies.winner_file(args.workdir, plan.name)
    flags = {"source": args.source, "read-as": args.read_as, "config": file}
    flags["workdir"] = args.workdir / file.stem
    words = [f"--{name}={value}" for name, value in flags.items() if value]
    command = shlex.join(["jaxaudio", "train", *([str(args.data)] if args.data else []), *words])
    # The user's modules lie beside their study or config file, and the winner's file does not.
    homes = {
        Path(name).resolve().parent for name in (args.study, args.config) if name.endswith(".py")
    }
    if not (has_own_code and homes):
        return command
    return f"PYTHONPATH={shlex.quote(os.pathsep.join(map(str, sorted(homes))))} {command}"


def _plan(args: argparse.Namespace, data: Path | None) -> catalogue.Plan:
    process.set_up()  # Also in each of a cluster's workers.
    corpus = dataset.Corpus(lookup.listing(data, args.source, args.read_as))
    return catalogue.plan(
        args.study,
        corpus,
        size=args.size,
        recipe=args.config,
        overrides=args.overrides,
        drops_losers=args.drop_losers,
        claims_only=args.claims_only,
    )


def _dry_run(plan: catalogue.Plan, workdir: Path) -> int:
    table = cost.estimate(plan, workdir)
    for row in table.itertuples():
        print(f"{_clock(row.seconds):>8}  {row.arm}: {row.changes} ({row.status})")
    print(
        f"{len(table)} cells of {len(plan.base.replicas)} networks each. Estimated time on this "
        f"machine: {_clock(table.seconds.sum())} (h:mm:ss)."
    )
    if plan.drops_losers:
        print("Note: That is if no cell is dropped.")
    for note in plan.notes:
        print(f"Note: {note}")
    return 0


def _clock(seconds: float) -> str:
    return str(datetime.timedelta(seconds=round(seconds)))
