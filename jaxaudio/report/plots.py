"""A study's figures, as SVG with text left as text, so that the browser's fonts draw any label."""

import contextlib
import io
import warnings
from collections.abc import Iterator
from typing import Any

import matplotlib
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from jaxaudio.storage.studies import Findings

_STYLE: Any = {
    "svg.fonttype": "none",
    "svg.hashsalt": "jaxaudio",  # Or each drawing would have other ids.
    "text.parse_math": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
}
_LABELS = {
    "accuracy": "Test accuracy",
    "validation": "Validation accuracy",
    "train_seconds": "Seconds to train a network",
    "train_clips": "Training clips",
    "model.depth": "Depth",
    "weights": "Weights",
    "covering_ratio": "Covering ratio",
}


@contextlib.contextmanager
def style() -> Iterator[None]:
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # From matplotlib's fonts only.
        yield


def svg(figure: Figure) -> bytes:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="svg", metadata={"Date": None})
    return buffer.getvalue()


def draw(study: Findings, spec: dict[str, str] | None = None) -> bytes:
    """Returns one of the study's figures, or else each arm's accuracy."""
    with style():
        figure = Figure((7, 3.4 if spec else 0.9 + 0.3 * len(study.arms)), layout="constrained")
        axes = figure.subplots()
        if spec:
            x, y, by = spec["x"], spec["y"], spec["by"]
            columns = list(dict.fromkeys([*study.cells, x, y, by]))
            cells = study.cells.reindex(columns=columns).dropna(subset=["cell", x, y])
            cells = cells.map(lambda value: str(value) if isinstance(value, list) else value)
            _KINDS[spec["kind"]](axes, study, cells, x, y, by)
            axes.set(xlabel=_LABELS.get(x, x), ylabel=_LABELS.get(y, y))
        else:
            _arms(axes, study.arms)
        return svg(figure)


def _errors(rows: pd.DataFrame) -> list[pd.Series]:
    return [(rows.accuracy - rows.low).astype(float), (rows.high - rows.accuracy).astype(float)]


def _arms(axes: Axes, arms: pd.DataFrame) -> None:
    axes.errorbar(arms.accuracy, range(len(arms)), xerr=_errors(arms), fmt="o", color="#0072b2")
    axes.set_yticks(range(len(arms)), arms.arm)
    axes.set(xlabel=_LABELS["accuracy"], ylim=(len(arms) - 0.5, -0.5))


def _lines(axes: Axes, _: Findings, cells: pd.DataFrame, x: str, y: str, by: str) -> None:
    numeric = pd.api.types.is_numeric_dtype(cells[x])
    groups, lines = cells.drop_duplicates([by, "cell"]).groupby(by, sort=False), {}
    for number, (name, rows) in enumerate(groups):
        rows = rows.sort_values(x) if numeric else rows
        errors = _errors(rows) if y == "accuracy" else None
        places = rows[x]
        if numeric:  # A little apart, so that the lines' intervals do not hide each other.
            places = places + (number - (len(groups) - 1) / 2) * np.ptp(cells[x]) / 150
        lines[name] = axes.errorbar(places, rows[y], errors, fmt="o-", ms=4, elinewidth=0.5)
    axes.legend(lines.values(), map(str, lines), loc="upper left", bbox_to_anchor=(1, 1))
    if numeric and (cells[x] % 1 == 0).all():
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))


def _scatter(axes: Axes, _: Findings, cells: pd.DataFrame, x: str, y: str, by: str) -> None:
    groups = cells.groupby(by, sort=False)
    dots = {str(name): axes.scatter(rows[x], rows[y]) for name, rows in groups}
    if len(dots) > 1:
        axes.legend(dots.values(), dots, loc="upper left", bbox_to_anchor=(1, 1))


def _boxes(axes: Axes, study: Findings, cells: pd.DataFrame, x: str, y: str, _: str) -> None:
    if y in study.results:  # Then each network has a value of its own.
        networks = study.results[["arm", "cell", y]].rename(columns={y: "value"})
        cells = cells.merge(networks, on=["arm", "cell"]).assign(**{y: lambda rows: rows.value})
    groups = cells.groupby(x, sort=pd.api.types.is_numeric_dtype(cells[x]))[y]
    for place, (_name, values) in enumerate(groups):
        axes.boxplot(values, positions=[place], widths=0.6)
    names = [f"{name:g}" if isinstance(name, float) else str(name) for name, _values in groups]
    slant: Any = {"rotation": 30, "ha": "right"} if len("".join(names)) > 50 else {}
    axes.set_xticks(range(len(names)), names, **slant)


_KINDS = {"lines": _lines, "scatter": _scatter, "boxes": _boxes}
