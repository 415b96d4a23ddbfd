"""How should the number of filters grow with depth? (thesis figures 4.3 and 4.4)

jaxaudio study filter_schedules DATA --workdir=DIR
"""

from jaxaudio.studies import Cell, Figure, Setting, Study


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
    return Study("How should the number of filters grow with depth?", cells, figures)
