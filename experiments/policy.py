"""Is there a better augmentation policy for these sounds than the default recipe's?

A random search: each fold takes the candidate that does best on its validation clips.

jaxaudio study policy DATA --workdir=DIR
"""

from typing import Any

import numpy as np

from jaxaudio.studies import Cell, Claim, Figure, Setting, Study


def candidate(rng: np.random.Generator) -> dict[str, Any]:
    """Each augmentation is left out, or has up to twice its usual strength."""
    speed, rise, tilt, level, time, bands, alpha = rng.uniform(0.1, 2, 7).round(1).tolist()
    amounts = {
        "shift_bands": (-1.5 * rise, 1.5 * rise),
        "equalize": (-0.4 * tilt, 0.4 * tilt),
        "floor": (-2.0, 2 * level - 2),
        "mask_time": (0.0, 0.15 * time),
        "mask_bands": (0.0, 0.15 * bands),
        "mixup": (0.4 * alpha,),
    }
    used = {"crop": (1.22**-speed, 1.22**speed)}
    used |= {name: own for name, own in amounts.items() if rng.random() < 0.7}  # type: ignore[misc]
    changes = {
        f"augment.{name}.amounts": tuple(round(x, 2) for x in own) for name, own in used.items()
    }
    return {"augment.online": ",".join(used), **changes}


def get_study(setting: Setting) -> Study:
    default, rng = setting.recipe("default"), np.random.default_rng(0)
    cells = [Cell("Default", default), Cell("Crops only", default | {"augment.online": "crop"})]
    cells += [Cell("Searched", default | candidate(rng)) for _ in range(24 if setting.full else 4)]
    figures = [Figure("scatter", "Does validation predict the test?", "validation")]
    claims = [
        Claim("Searching beats the default policy", "Searched", "Default"),
        Claim("The default policy beats crops alone", "Default", "Crops only"),
    ]
    return Study(
        "Is there a better augmentation policy than the default?", cells, figures, claims=claims
    )
