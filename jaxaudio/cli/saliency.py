"""`jaxaudio saliency`."""

import argparse

import numpy as np

from jaxaudio.data import paths
from jaxaudio.predict import saliency, stream
from jaxaudio.report import inspection as pages
from jaxaudio.run import opening, process
from jaxaudio.storage import files


def main(args: argparse.Namespace) -> int:
    process.set_up()
    files.check_new(args.output)
    model = opening.load(args.workdir, args.networks, args.trust)
    wave = stream.window(model, args.audio, args.start, args.channel)
    found = saliency.explain(model, wave, args.label)
    time, band = np.unravel_index(found.evidence.argmax(), found.evidence.shape)
    sentence = (
        f"{found.label} scores {found.score:.3f}. The strongest evidence is near "
        f"{args.start + found.edges_s[time : time + 2].mean():.3f} s and "
        f"{found.edges_hz[band : band + 2].mean():.0f} Hz."
    )
    html = pages.saliency(paths.printable(args.audio), sentence, found, wave, args.start)
    files.write(args.output, html.encode())
    print(f"{sentence}\nPage: {args.output.resolve()}")
    return 0
