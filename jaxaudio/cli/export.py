"""`jaxaudio export`."""

import argparse

from jaxaudio import extras
from jaxaudio.run import opening, process


def main(args: argparse.Namespace) -> int:
    process.set_up()
    onnx_file = extras.imported("jaxaudio.export.onnx_file", "export")
    model = opening.load(args.workdir, args.networks, args.trust)
    done = onnx_file.write(model, args.output, args.detector, args.seconds, args.check_on)

    rate, megabytes = model.config.data.sample_rate, args.output.stat().st_size / 1e6
    print(f"It takes {done.samples} samples at {rate} Hz, which is {done.samples / rate:.3g} s.")
    print(f"It gives a score for each of: {', '.join(done.labels)}.")
    print(
        f"On {len(done.differences)} windows of {done.checked_on}, its scores are within "
        f"{done.differences.max():.1e} of those of predict."
    )
    print(f"Output: {args.output.resolve()}, of {megabytes:.1f} MB")
    return 0
