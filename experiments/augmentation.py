"""Which augmentation helps? (thesis figures 4.6 and 4.11)

A set that grows fivefold also gets five times the updates. Each control gets as many updates with
no augmentation, so an augmentation has helped only if it beats its control too.

jaxaudio study augmentation DATA --workdir=DIR
"""

from jaxaudio.studies import Cell, Claim, Figure, Setting, Study

_NAMES = {"Time": "time", "Pitch": "pitch", "Random": "uniform", "Gaussian": "gaussian"}


def augmented(setting: Setting) -> list[Cell]:
    cells = []
    for arm, name in _NAMES.items():
        cells += setting.sweep(arm, {"augment.expand": name})
    return cells


def get_study(setting: Setting) -> Study:
    cells = setting.sweep("Plain") + augmented(setting)
    growths = {1 + len(setting.config.augment[name].amounts) for name in _NAMES.values()}
    for growth in sorted(growths):
        epochs = growth * setting.config.train.epochs
        cells += setting.sweep(f"Plain, {growth}x updates", {"train.epochs": epochs})
    figures = [Figure("lines", "Accuracy by depth, for each augmentation", "model.depth")]
    claims = [Claim(f"{arm} augmentation helps", arm, "Plain") for arm in _NAMES]
    control = f"Plain, {1 + len(setting.config.augment.time.amounts)}x updates"
    claims.append(Claim("Time stretch beats as many plain updates", "Time", control))
    return Study("Which augmentation helps?", cells, figures, claims=claims)
