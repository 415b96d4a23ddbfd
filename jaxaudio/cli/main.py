"""The absl app: reads the command line, runs one command, and words its errors."""

import argparse
import gc
import importlib
import io
import logging
import sys
from pathlib import Path
from types import ModuleType

from absl import app, flags
from absl import logging as absl_logging

from jaxaudio.errors import UserError

_OVERRIDE = "--config."
_DATA_HELP = """\
a folder of class folders; a table with the columns path and label, or a folder that holds one as
clips.csv; recordings with tables of events; or a data set's name, such as esc50 or fsdd
(default: synthetic animal calls)"""
_RESUMES = "If it is stopped, the same command resumes it."
_CONFIG_HELP = f"""\
Change any key of the config with --config.KEY=VALUE, such as:
  --config.num_seeds=10        --config.model.depth=7    --config.data.clip_seconds=2
  --config.train.epochs=50     --config.model.pool=4     --config.data.sample_rate=16000
  --config.train.batch_size=32                           --config.data.num_folds=5
  --config.frontend.name=cqt   (or raw, stft, mel, pcen, adaptive, gabor_scattering, mel_scattering)
  --config.augment.expand=time,pitch                     --config.augment.online=snr

{_RESUMES}"""


def _parser(overrides: set[str]) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("jaxaudio", description="Classify sounds from little data.")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, purpose: str, epilog: str | None = None) -> argparse.ArgumentParser:
        return commands.add_parser(
            name,
            help=purpose,
            description=purpose,
            epilog=epilog,
            formatter_class=argparse.RawDescriptionHelpFormatter,
            allow_abbrev=False,
        )

    def takes_data(
        command: argparse.ArgumentParser, meaning: str = _DATA_HELP, count: str | None = "?"
    ) -> None:
        command.add_argument("data", nargs=count, type=Path, metavar="DATA", help=meaning)  # type: ignore[arg-type]
        command.add_argument(
            "--source", type=Path, metavar="DIR", help="your own copy of the named data set"
        )
        command.add_argument(
            "--read-as",
            choices=["folders", "annotations"],
            help="for a folder that has both class folders and tables of annotations",
        )

    def trusts(command: argparse.ArgumentParser) -> None:
        command.add_argument(
            "--trust",
            action="append",
            default=[],
            metavar="NAME",
            help="let the run use this code, or download this network; once for each name",
        )

    def takes_config(command: argparse.ArgumentParser, config: str) -> None:
        command.add_argument(
            "--config",
            default=config,
            metavar="NAME",
            help=f"default, quick, raw, thesis_raw, ... or your FILE.py (default: {config})",
        )
        for flag in overrides:
            command.add_argument(flag, dest=flag, default=argparse.SUPPRESS, help=argparse.SUPPRESS)

    def takes_slurm(command: argparse.ArgumentParser, work: str) -> None:
        command.add_argument(
            "--slurm",
            nargs="?",
            const="",
            metavar="OPTIONS",
            help=f'{work} as a Slurm job array; --slurm="partition=gpu gpus=1" goes to sbatch',
        )

    train = command("train", "Train many seeds on leak-free splits, and report.", _CONFIG_HELP)
    takes_data(train, f"one or more of these: {_DATA_HELP}", count="*")
    train.add_argument(
        "--background",
        action="append",
        default=[],
        type=Path,
        metavar="AUDIO",
        help="unlabelled recordings from your sites, for the detector; a few calls may be in them",
    )
    takes_config(train, "default")
    train.add_argument("--workdir", required=True, type=Path, metavar="DIR", help="where to write")

    study = command("study", "Train a grid of configs, and say which is best.", _CONFIG_HELP)
    study.add_argument("study", nargs="?", metavar="STUDY", help="its name, or your own FILE.py")
    takes_data(study, f"one or more of these, whose answers are then pooled: {_DATA_HELP}", "*")
    takes_config(study, "thesis_raw")
    study.add_argument(
        "--workdir",
        type=Path,
        metavar="DIR",
        help="where to write; studies there share their cells",
    )
    study.add_argument(
        "--size",
        choices=["laptop", "full"],
        default="laptop",
        help="a small grid with 2 seeds and 30 epochs (the default), or the thesis's",
    )
    study.add_argument(
        "--drop-losers",
        action="store_true",
        help="after 2 seeds, only the arms that are not clearly behind go on, by default to 10",
    )
    study.add_argument(
        "--claims-only", action="store_true", help="only the arms that the study's claims name"
    )
    takes_slurm(study, "train the cells")
    study.add_argument("--dry-run", action="store_true", help="list the cells, estimate the time")
    study.add_argument("--list", action="store_true", help="list the built-in studies")

    pretrain = command("pretrain", "Train a new ear on synthetic sound.", _RESUMES)
    pretrain.add_argument(
        "--workdir", required=True, type=Path, metavar="DIR", help="where to write"
    )
    pretrain.add_argument("--seed", type=int, default=0, metavar="N", help="default: 0")
    pretrain.add_argument("--updates", type=int, default=4000, help="default: %(default)s")
    pretrain.add_argument(
        "--families", type=int, default=16, metavar="N", help="of 8 recordings, in each update"
    )

    report = command("report", "Draw a run's or a study's report again, and print its summary.")
    report.add_argument("workdir", type=Path, metavar="DIR", help="its folder")
    trusts(report)

    invariance = command("invariance", "Show what each layer of a trained run is invariant to.")
    invariance.add_argument("workdir", type=Path, metavar="DIR", help="the run's folder")
    takes_data(invariance, "the run's data, if it has moved")
    trusts(invariance)

    def takes_run(command: argparse.ArgumentParser, listens: bool = True) -> None:
        command.add_argument("workdir", type=Path, metavar="DIR", help="the run's folder")
        command.add_argument(
            "--networks", type=int, metavar="N", help="use only the first N, which is faster"
        )
        if listens:
            command.add_argument("--channel", type=int, metavar="N", help="listen to only this one")
        trusts(command)

    def writes(command: argparse.ArgumentParser, what: str, required: bool = True) -> None:
        command.add_argument("--output", required=required, type=Path, metavar="FILE", help=what)

    inspect = command("inspect", "Describe a data set, and list what would spoil a run on it.")
    takes_data(inspect)
    writes(inspect, "where to put the page of examples (default: the cache)", required=False)
    inspect.add_argument("--json", action="store_true", help="print clips, classes and problems")

    predict = command("predict", "Run a trained run over recordings of any length.", _RESUMES)
    takes_run(predict)
    predict.add_argument("audio", nargs="+", type=Path, metavar="AUDIO", help="files or folders")
    writes(predict, "the table; for Audacity, a folder")
    predict.add_argument("--format", choices=["csv", "raven", "audacity"], default="csv")
    predict.add_argument(
        "--rows",
        choices=["windows", "detections", "events"],
        default="windows",
        help="each window's best label (the default); each class that reaches its threshold in a "
        "window; or each event, with its own start and end",
    )
    predict.add_argument("--hop", type=float, metavar="S", help="seconds between windows")
    predict.add_argument("--threshold", type=float, metavar="P", help="one for all classes")
    predict.add_argument(
        "--gap", type=float, default=0.0, metavar="S", help="join events that are this close"
    )

    takes_slurm(predict, "hear the recordings")

    search = command("search", "Rank the events in recordings by how like some examples they are.")
    search.add_argument(
        "examples", type=Path, metavar="EXAMPLES", help="a clip, a folder of clips, or any DATA"
    )
    search.add_argument("audio", nargs="+", type=Path, metavar="AUDIO", help="files or folders")
    writes(search, "the table")
    search.add_argument("--channel", type=int, metavar="N", help="listen to only this one")
    search.add_argument("--seed", type=int, default=0, metavar="N", help="default: 0")
    takes_slurm(search, "hear the recordings")

    def takes_detections(command: argparse.ArgumentParser, recordings: str) -> None:
        command.add_argument(
            "table",
            type=Path,
            metavar="FILE",
            help="the table of predict, search or BirdNET; or a folder of BirdNET's tables",
        )
        command.add_argument(
            "--audio", action="append", default=[], type=Path, metavar="DIR", help=recordings
        )
        command.add_argument(
            "--deployments",
            type=Path,
            metavar="FILE",
            help="columns: site; any of folder, recorder, start, end, latitude, longitude, zone",
        )
        command.add_argument(
            "--zone", help="of the days and hours, such as Europe/Rome (default: each recorder's)"
        )
        command.add_argument(
            "--day-starts", type=int, default=0, metavar="HOUR", help="12 keeps each night whole"
        )

    review = command("review", "Check detections in the browser, and measure their precision.")
    takes_detections(review, "where the recordings are, if they have moved")
    review.add_argument(
        "--examples", type=Path, metavar="DATA", help="labelled calls, to show beside each class"
    )
    review.add_argument("--port", type=int, default=0, metavar="N", help="default: any free one")
    review.add_argument("--no-browser", action="store_true", help="only print the page's address")

    survey = command(
        "survey", "Count detections by site, day and class, with effort and intervals."
    )
    takes_detections(survey, "all the recordings that were analysed, for another program's table")
    survey.add_argument("--output", required=True, type=Path, metavar="DIR", help="a new folder")
    survey.add_argument(
        "--threshold",
        action="append",
        default=[],
        metavar="[CLASS=]P",
        help="the least score that counts, for all classes or for one; it may be repeated",
    )
    survey.add_argument(
        "--precision", type=float, metavar="P", help="set thresholds for this, by the verdicts"
    )

    evaluate = command("evaluate", "Score a trained run on new labelled audio.")
    takes_run(evaluate)
    takes_data(evaluate, "labelled clips or annotated recordings, as for train", count=None)
    writes(evaluate, "a table of each clip's prediction", required=False)

    for scoring in (predict, evaluate):
        scoring.add_argument(
            "--precision", type=float, metavar="P", help="set a detector's thresholds for this"
        )

    saliency = command("saliency", "Show which times and frequencies a prediction rests on.")
    takes_run(saliency)
    saliency.add_argument("audio", type=Path, metavar="AUDIO", help="a recording")
    writes(saliency, "the page")
    saliency.add_argument("--start", type=float, default=0.0, metavar="S", help="of the window")
    saliency.add_argument("--label", help="the class to explain (default: the best)")

    export = command("export", "Write a run as one ONNX file, from samples to scores.")
    takes_run(export, listens=False)
    writes(export, "the file")
    export.add_argument(
        "--check-on",
        action="append",
        default=[],
        type=Path,
        metavar="AUDIO",
        help="recordings to compare it with the run on (default: those that the run learned from)",
    )
    export.add_argument(
        "--detector", action="store_true", help="of a run with both, the detector and no classifier"
    )
    export.add_argument(
        "--seconds",
        type=float,
        metavar="S",
        help="that a detector takes at once (default: a window)",
    )

    align = command("align", "Map the time of one performance or score to another's, in any key.")
    for name in "ab":
        align.add_argument(name, type=Path, metavar=name.upper(), help="a recording or a MIDI file")
    repeats = command("repeats", "Find the sections and motifs that repeat in music, in any key.")
    repeats.add_argument("audio", type=Path, metavar="AUDIO", help="a recording or a MIDI file")
    repeats.add_argument("--format", choices=["csv", "audacity"], default="csv")
    repeats.add_argument(
        "--shortest", type=float, metavar="S", help="seconds (default: 6 for a section of music)"
    )
    for musical in (align, repeats):
        writes(musical, "the table; a plot goes beside it")
        trusts(musical)
        musical.add_argument(
            "--run",
            type=Path,
            metavar="DIR",
            help="an autoencoder from train --config=cae (default: train one on the input)",
        )
    return parser


def parse(argv: list[str]) -> argparse.Namespace:
    # Which keys exist depends on the config, so accept those given, and let it judge them.
    overrides = {arg.partition("=")[0] for arg in argv if arg.startswith(_OVERRIDE)}
    parser = _parser(overrides)
    args, rest = parser.parse_known_args(argv[1:] or ["--help"])
    # The rest may be absl's own, such as --pdb. Its default verbosity lets libraries chatter.
    quiet = f"--verbosity={absl_logging.WARNING}"
    unknown = flags.FLAGS([argv[0], quiet, *rest], known_only=True)[1:]
    if unknown and getattr(args, "data", "") is None and not unknown[0].startswith("-"):
        args.data = Path(unknown.pop(0))  # argparse misses an optional argument after an option.
    while unknown and args.command in ("train", "study") and not unknown[0].startswith("-"):
        args.data = [*args.data, Path(unknown.pop(0))]
    if unknown:
        parser.error(f"unrecognized arguments: {' '.join(unknown)}")
    args.overrides = {k.removeprefix(_OVERRIDE): v for k, v in vars(args).items() if k in overrides}
    return args


def _command(name: str) -> ModuleType:
    """Imports a command. What imports make is never garbage, so no time goes to looking for any."""
    gc.disable()
    try:
        return importlib.import_module(f"jaxaudio.cli.{name}")
    finally:
        gc.freeze()
        gc.enable()


def main(args: argparse.Namespace) -> int:
    absl_logging.get_absl_handler().setFormatter(logging.Formatter("%(message)s"))
    try:
        return _command(args.command).main(args)
    except UserError as error:
        message, status = str(error), 2
    except OSError as error:
        message, status = f"{error}. Check the path, its permissions and the free space.", 2
    except KeyboardInterrupt:
        message, status = "Stopped. The same command goes on from here.", 130
    print(f"jaxaudio: {message}", file=sys.stderr)
    return status


def run() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):  # Not every terminal can show every label.
        sys.stdout.reconfigure(errors="backslashreplace")
    app.run(main, flags_parser=parse)
