"""What does each part of the default recipe add? Each arm changes one.

jaxaudio study recipe DATA --workdir=DIR
"""

from typing import Any

from jaxaudio.studies import Cell, Claim, Figure, Setting, Study


def get_study(setting: Setting) -> Study:
    default = setting.recipe("default")
    changes: dict[str, dict[str, Any]] = {
        "Default": {},
        "Without the ear": {"ear.file": ""},
        "The ear alone": setting.recipe("quick"),
        "Adam": {"train.optimizer": "adam", "train.learning_rate": 3e-3},
        "Constant learning rate": {"train.decay": False, "train.learning_rate": 0.01},
        "Crops only": {"augment.online": "crop"},
        "Mel front end": {"frontend": setting.small_mel},
        "Attention": {"model": default["model"] | {"head": "attention"}},
    }
    cells = [Cell(arm, default | own) for arm, own in changes.items()]
    figures = [Figure("boxes", "Validation accuracy of each network", "arm", "validation")]
    claims = [Claim(f"Default beats {arm}", "Default", arm) for arm in [*changes][1:]]
    return Study("What does each part of the default recipe add?", cells, figures, claims=claims)
