"""Does a better representation need a smaller network?

Each front end meets networks of the same few widths. Each pair is an arm of its own, so that a
small network on one front end can be compared with a large one on another.

jaxaudio study feature_network_pairs DATA --workdir=DIR
"""

from jaxaudio.studies import Cell, Claim, Figure, Setting, Study


def get_study(setting: Setting) -> Study:
    mel = setting.small_mel
    frontends = {
        "STFT": {"name": "stft", "n_fft": min(mel["n_fft"], 512), "hop": min(mel["hop"], 512)},
        "Mel": mel,
        "PCEN": mel | {"name": "pcen"},
        "Constant-Q": {"name": "cqt", "hop": mel["hop"], "bins_per_octave": 12},
        "Adaptive": mel | {"name": "adaptive", "learn": setting.full},
        "Gabor scattering": {"name": "gabor_scattering"},
        "Mel scattering": {"name": "mel_scattering"},
    }
    cells = []
    for width in (2, 4, 8, 16, 32, 64) if setting.full else (4, 16):
        depth = setting.deepest(4)
        raw = {
            "frontend": {"name": "raw"},
            "model.pool": 4,
            "model.depth": depth,
            "model.filters": (width,) * depth,
        }
        cells.append(Cell(f"Raw, {width} filters", raw, {"input": "Raw"}))
        for name, frontend in frontends.items():
            arm = f"{name}, {width} filters"
            cells.append(setting.on_images(arm, frontend, width=width, input=name))
    figures = [Figure("lines", "Accuracy by the number of weights", "weights", by="input")]
    claims = [
        Claim("The representation matters to a small network", "STFT, 4 filters", "Raw, 4 filters"),
        Claim(
            "A small network on scattering beats a larger one on raw audio",
            "Gabor scattering, 4 filters",
            "Raw, 16 filters",
        ),
        Claim(
            "It also beats a larger one on mel", "Gabor scattering, 4 filters", "Mel, 16 filters"
        ),
    ]
    return Study(
        "Does a better representation need a smaller network?", cells, figures, claims=claims
    )
