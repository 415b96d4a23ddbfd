"""How should the number of filters grow with depth? (thesis figures 4.3 and 4.4)

jaxaudio study filter_schedules DATA --workdir=DIR
"""

from jaxaudio.studies import Cell, Claim, Figure, Setting, Study


def get_study(setting: Setting) -> Study:
    depth = setting.single_depth
    widths = [2, 4, 8, 16, 32, 64, 128] if setting.full else [2, 8, 32]
    schedules = {f"Constant {width}": [width] * depth for width in widths}
    schedules["step_10"] = [5 + 10 * block for block in range(depth)]
    schedules["pow_2"] = [2 * 2**block for block in range(depth)]
    cells = [
        Cell(arm, {"model.depth": depth, "model.filters": tuple(filters)})
        for arm, filters in schedules.items()
    ]
    figures = [
        Figure("boxes", "Accuracy by schedule", "arm"),
        Figure("boxes", "Time by schedule", "arm", "train_seconds"),
    ]
    claims = [
        Claim("step_10 beats pow_2", "step_10", "pow_2"),
        Claim("A wide constant beats step_10", "Constant 32", "step_10"),
    ]
    return Study("How should the number of filters grow with depth?", cells, figures, claims=claims)
