"""Are augmented clips worth as much as real ones? (thesis figures 4.7 and 4.8)

A fifth of the clips, grown by augmentation, meets as many real clips. On audiomnist/N5 these are
the thesis's N1, N3 and N5.

jaxaudio study augmented_vs_real DATA --workdir=DIR
"""

from jaxaudio.studies import Claim, Figure, Setting, Study

_ARMS = [
    ("Real x1", 1, ""),
    ("Time x3", 1, "time"),
    ("Real x3", 3, ""),
    ("Pitch x5", 1, "pitch"),
    ("Real x5", 5, ""),
]


def get_study(setting: Setting) -> Study:
    cells = []
    for arm, fifths, name in _ARMS:
        fraction = setting.config.data.train_fraction * (fifths / 5)
        cells += setting.sweep(arm, {"data.train_fraction": fraction, "augment.expand": name})
    figures = [Figure("lines", "Accuracy by depth, with augmented or real clips", "model.depth")]
    claims = [
        Claim("Real clips beat as many stretched ones", "Real x3", "Time x3"),
        Claim("Real clips beat as many shifted ones", "Real x5", "Pitch x5"),
    ]
    return Study("Are augmented clips worth as much as real ones?", cells, figures, claims=claims)
