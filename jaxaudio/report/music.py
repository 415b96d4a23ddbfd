"""The complex autoencoder's report, and the pictures of an alignment and of repeats."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from jaxaudio.music.pieces import Found
from jaxaudio.music.run import Trained
from jaxaudio.report import media, summary, templates
from jaxaudio.run.config import flatten

_VIEWS = {
    "learned": "Learned magnitudes",
    "random": "Random weights' magnitudes",
    "input": "The input itself",
}
_ROWS, _COLUMNS, _MOST_PIXELS = 4, 8, 1000


def scores(trained: Trained) -> pd.DataFrame:
    """Returns the means over seeds, with a row for each view of the held-out items."""
    means = trained.results.mean(numeric_only=True)
    columns = [c for c in ("distance", "retrieval", "accuracy") if f"learned_{c}" in means]
    rows = [[means[f"{view}_{column}"] for column in columns] for view in _VIEWS]
    return pd.DataFrame(rows, pd.Index(_VIEWS.values(), name="held-out items"), columns)


def text(trained: Trained) -> str:
    return (
        f"{trained.manifest['data']}: {trained.manifest['examples']} examples.\n"
        f"{summary.columns(scores(trained))}\n"
        "Distance is between twins, as a share of that between strangers; lower is more invariant. "
        "Retrieval is how often an item's nearest is its twin."
        + "".join(f"\nNote: {note}" for note in trained.manifest.get("notes", []))
    )


def html(trained: Trained) -> str:
    losses = Figure((6, 2.4), layout="constrained")
    axes = losses.subplots()
    axes.plot(trained.history.pivot(index="epoch", columns="seed", values="loss"), color="#0072b2")
    axes.set(xlabel="Epoch", ylabel="Training loss")
    return templates.render(
        "autoencoder",
        title=trained.manifest["data"],
        scores=scores(trained),
        bases=media.picture(_bases(trained), "png"),
        losses=media.picture(losses, "png"),
        config=flatten(trained.manifest["config"]),
    )


def alignment(found: Found) -> bytes:
    figure = Figure((6.4, 5.6), layout="constrained")
    axes = _matrix(figure.subplots(), found)
    axes.plot(found.table.a_s, found.table.b_s, color="#d55e00", lw=1)
    axes.set(xlabel="A (s)", ylabel="B (s)", title=f"Confidence {found.confidence:.2f}")
    return media.render(figure, "png")


def repeats(found: Found) -> bytes:
    figure = Figure((6.4, 7.6), layout="constrained")
    above, below = figure.subplots(2, sharex=True, height_ratios=(4, 1))
    _matrix(above, found).set(ylabel="Time (s)")
    rows = found.table
    colours = [f"C{pattern}" for pattern in rows.pattern] or None
    below.barh(
        rows.pattern, rows.end_s - rows.start_s, left=rows.start_s, color=colours, edgecolor="white"
    )
    below.set(xlabel="Time (s)", ylabel="Pattern")
    below.yaxis.get_major_locator().set_params(integer=True, min_n_ticks=1)
    return media.render(figure, "png")


def _bases(trained: Trained) -> Figure:
    real, imaginary = np.split(trained.params["bases"].T, 2)
    strongest = np.argsort(-(real**2 + imaginary**2).sum(axis=1))
    figure, shape = Figure((9, 5.4), layout="constrained"), trained.model.pairs.shape
    grid = figure.subplots(_ROWS, _COLUMNS).ravel()
    shown = strongest[:: max(len(strongest) // len(grid) // 2, 1)]
    for axes, number in zip(grid, shown, strict=False):
        if len(shape) == 1:
            axes.plot(np.column_stack([real[number], imaginary[number]]), lw=0.5)
        else:
            most = np.abs(real[number]).max()
            both = np.hstack([part[number].reshape(shape).T for part in (real, imaginary)])
            axes.imshow(both, "RdBu_r", vmin=-most, vmax=most, aspect="auto", origin="lower")
    for axes in grid:
        axes.set_axis_off()
    return figure


def _matrix(axes: Axes, found: Found) -> Axes:
    step = -(-max(found.cosines.shape) // _MOST_PIXELS)
    shown = found.cosines[::step, ::step].T
    axes.imshow(
        shown, "Greys", vmin=0, vmax=1, aspect="auto", origin="lower", extent=found.extent_s
    )
    return axes
