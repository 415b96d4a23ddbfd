"""Does scattering beat the spectrogram under it, above all with few clips?

A smaller set gets more epochs, by the square root of how much smaller it is.

jaxaudio study scattering synthetic-amfm --workdir=DIR
"""

from jaxaudio.studies import Claim, Figure, Setting, Study

_FRONTENDS: dict[str, dict] = {
    "Gabor": {"name": "gabor_scattering", "layers": 1},
    "Gabor scattering": {"name": "gabor_scattering"},
    "Mel": {"name": "mel_scattering", "layers": 1},
    "Mel scattering": {"name": "mel_scattering"},
}


def get_study(setting: Setting) -> Study:
    cells = []
    for divisor in [25, 9, 4, 1] if setting.full else [4, 1]:
        size = {
            "data.train_fraction": setting.config.data.train_fraction / divisor,
            "train.epochs": round(setting.config.train.epochs * divisor**0.5),
        }
        for name, frontend in _FRONTENDS.items():
            arm = f"{name}, {f'1/{divisor} of the' if divisor > 1 else 'all'} clips"
            cells.append(setting.on_images(arm, frontend, size, input=name))
    figures = [Figure("lines", "Accuracy by sample size", "train_clips", by="input")]
    claims = [
        Claim(
            f"{name} scattering beats its first layer, on {clips}",
            f"{name} scattering, {clips}",
            f"{name}, {clips}",
        )
        for name in ("Gabor", "Mel")
        for clips in ("1/4 of the clips", "all clips")
    ]
    return Study("Does scattering beat the spectrogram under it?", cells, figures, claims=claims)
