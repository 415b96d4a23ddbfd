"""The page and the plain reading of `jaxaudio invariance`."""

import matplotlib
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter

from jaxaudio.diagnostics.layers import FRONT_END, INPUT, OUTPUT
from jaxaudio.report import media, plots, templates

_STABLE, _FEW, _ABSORBED, _NEW = 0.2, 0.1, 0.8, 0.5


def sentences(stability: pd.DataFrame, covering: pd.DataFrame) -> list[str]:
    return [*_on_stability(stability), *_on_covering(covering)]


def html(title: str, about: str, stability: pd.DataFrame, covering: pd.DataFrame) -> str:
    stages = list(stability.stage.unique())
    headline = covering[covering.headline].pivot(index="augmentation", columns="stage")
    with plots.style():
        figures = {
            "moves": _panels(stability, "change", "amount", "displacement", stages),
            "ratios_figure": _panels(
                covering[~covering.headline], "augmentation", "radius", "ratio", stages
            ),
        }
    return templates.render(
        "invariance",
        title=title,
        about=about,
        on_stability=_on_stability(stability),
        on_covering=_on_covering(covering),
        moderate=_moderate(stability),
        stages=stages,
        ratios=headline.get("ratio", pd.DataFrame()).reindex(columns=stages),
        **figures,
    )


def _moderate(stability: pd.DataFrame) -> pd.DataFrame:
    return stability.groupby(["change", "stage"], sort=False).nth(3)


def _on_stability(stability: pd.DataFrame) -> list[str]:
    found = []
    for change, rows in _moderate(stability).groupby("change", sort=False):
        moved, first = rows.set_index("stage").displacement, rows.iloc[0]
        amount = f"{first.amount:.3g}{'' if first.unit[0] == '%' else ' '}{first.unit}"
        text = f"{change.capitalize()} of {amount} changes {first.flipped:.0%} of the answers. "
        if pd.isna(moved[OUTPUT]):
            found.append(text + "Most clips have the same output, so that shows nothing.")
            continue
        text += (
            f"It moves the input by {moved[INPUT]:.2f} of the distance between classes, and the "
            f"output by {moved[OUTPUT]:.2f}. "
        )
        stays_small = (moved < _STABLE)[::-1].cummin()[::-1]
        if first.flipped > _FEW or not stays_small.any():
            text += "The network is sensitive to it: if it should not matter, augment with it."
        elif stays_small.all():
            text += "It is a small change at every stage."
        else:
            text += f"The network is stable to it from “{stays_small.idxmax()}” on."
        found.append(text)
    return found


def _on_covering(covering: pd.DataFrame) -> list[str]:
    found = []
    for name, rows in covering[covering.headline].groupby("augmentation", sort=False):
        ratios = rows.set_index("stage").ratio
        stage = FRONT_END if FRONT_END in ratios else ratios.index[0]
        if ratios[stage] >= _ABSORBED:
            verdict = "Its copies land beside their originals."
        elif ratios[stage] <= _NEW:
            verdict = "Its copies land in new places."
        else:
            verdict = "Some of its copies land in new places."
        found.append(
            f"The augmentation “{name}” has a covering ratio of {ratios[stage]:.2f} at the "
            f"{stage}, and {ratios.iloc[-1]:.2f} at the {ratios.index[-1]}. {verdict}"
        )
    return found


def _panels(table: pd.DataFrame, by: str, x: str, y: str, stages: list[str]) -> str:
    """Draws a panel for each value of `by`, with a line for each stage, darker as it is deeper."""
    panels = table.groupby(by, sort=False)
    down = len(panels) // 3 + 1  # With room for the legend.
    figure = Figure((9.5, 2.7 * down), layout="constrained")
    places: list[Axes] = list(np.ravel(figure.subplots(down, 3, sharey=True)))
    colours = matplotlib.colormaps["viridis"](np.linspace(0.95, 0, len(stages)))
    for axes, (name, rows) in zip(places, panels, strict=False):
        for stage, colour in zip(stages, colours, strict=True):
            own = rows[rows.stage == stage]
            solid = own[~own.saturated] if "saturated" in own else own
            axes.plot(own[x], own[y], ":", color=colour, lw=1)
            axes.plot(solid[x], solid[y], ".-", color=colour)
        label = rows.unit.iloc[0] if "unit" in rows else "Radius, in median distances"
        axes.set(title=name, xlabel=label, xscale="log")
        axes.xaxis.set_major_locator(LogLocator(subs=(1, 3)))
        axes.xaxis.set_major_formatter("{x:g}")
        axes.xaxis.set_minor_formatter(NullFormatter())
    for axes in places[::3]:
        axes.set(ylabel=y.capitalize())
    places[0].set_ylim(bottom=0)
    for axes in places[len(panels) :]:
        axes.set_axis_off()
    keys = [places[-1].plot([], [], color=colour)[0] for colour in colours]
    places[-1].legend(keys, stages, loc="center", ncols=1 + len(stages) // 9)
    return media.uri("image/svg+xml", plots.svg(figure))
