"""`jaxaudio pretrain`."""

import argparse

from jaxaudio.run import pretraining, process


def main(args: argparse.Namespace) -> int:
    process.set_up()
    options = {"seed": args.seed, "updates": args.updates, "families": args.families}
    last = pretraining.pretrain(args.workdir, **options).iloc[-1]
    file = (args.workdir / pretraining.WEIGHTS).resolve()
    print(
        f"Loss: {last.loss:.3f}. It found the same species for {last.accuracy:.1%} of recordings."
    )
    print(f"Ear: {file}\nGive that to --config.ear.file, or to quick's --config.frontend.file.")
    return 0
