"""Does the narrowest or the widest layer decide accuracy? (thesis figures 4.1 and 4.2)

jaxaudio study random_filters DATA --workdir=DIR
"""

import numpy as np

from jaxaudio.studies import Cell, Figure, Setting, Study


def get_study(setting: Setting) -> Study:
    # The thesis does not say how many networks it drew. Cost grows as the square of the width.
    count, widest = (50, 256) if setting.full else (10, 48)
    depth = setting.single_depth
    cells = []
    for filters in np.random.default_rng(0).integers(2, widest, (count, depth), endpoint=True):
        tags = {
            "fewest filters": int(filters.min()),
            "most filters": int(filters.max()),
            "place of narrowest layer": int(filters.argmin()) + 1,
            "place of widest layer": int(filters.argmax()) + 1,
        }
        changes = {"model.depth": depth, "model.filters": tuple(filters.tolist())}
        cells.append(Cell("Best random network", changes, tags))
    figures = [
        Figure("scatter", "Accuracy against the smallest count", "fewest filters"),
        Figure("scatter", "Accuracy against the largest count", "most filters"),
        Figure("scatter", "Accuracy against the bottleneck's place", "place of narrowest layer"),
        *(
            Figure("boxes", f"{name} by {x}", x, y)
            for x in ("place of narrowest layer", "place of widest layer")
            for name, y in [("Accuracy", "accuracy"), ("Time", "train_seconds")]
        ),
    ]
    return Study("Does the narrowest or the widest layer decide accuracy?", cells, figures)
