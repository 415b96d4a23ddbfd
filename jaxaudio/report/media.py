"""Figures and sounds as data URIs, so that a page needs no other file.

None of the user's text is drawn here: the browser has the fonts for it, and matplotlib does not.
"""

import base64
import io

import numpy as np
import pandas as pd
import soundfile
import soxr
from jaxtyping import Float
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from numpy.lib.stride_tricks import sliding_window_view

_COLOURS = {"train": "#0072b2", "validation": "#009e73", "test": "#d55e00"}  # Colour-blind safe.
_MOST_CURVES, _MOST_FILTERS = 50, 32
_PLAYBACK_RATE = 44_100
_ULTRASONIC_RATE = 96_000  # Above this, people record what they cannot hear.


def learning_curves(history: pd.DataFrame) -> str:
    """Returns each side's median over the networks, in front of the first networks' own curves."""
    figure = Figure((9, 3.2), layout="constrained")
    for axes, metric in zip(figure.subplots(1, 2), ("loss", "accuracy"), strict=True):
        for side, rows in history.groupby("side", sort=False):
            curves = rows.pivot(index="epoch", columns=["seed", "fold"], values=metric)
            axes.plot(curves.iloc[:, :_MOST_CURVES], color=_COLOURS[side], alpha=0.2, lw=0.7)
            axes.plot(curves.median(axis=1), ".-", color=_COLOURS[side], ms=4, label=side)
        axes.set(xlabel="Epoch", ylabel=metric.capitalize())
        axes.set_ylim(0, 1.02 if metric == "accuracy" else None)
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
        axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False, loc="lower right")
    return picture(figure, "png")


def filters(table: pd.DataFrame) -> str:
    """Draws the first network's filters before and after training, and how far all moved."""
    figure = Figure((9, 5.6), layout="constrained")
    grid = figure.subplot_mosaic("fff;cba")
    first = table[(table.seed == table.seed.iloc[0]) & (table.fold == table.fold.iloc[0])]
    shown = first.iloc[:: -(-len(first) // _MOST_FILTERS)]
    steps = np.linspace(-3, 3, 61)[:, None]
    for prefix, label, colour in [("first_", "before", "#999999"), ("", "after", _COLOURS["test"])]:
        centres, widths = (
            shown[prefix + name].to_numpy() for name in ("centre_hz", "bandwidth_hz")
        )
        gains = np.exp(-(steps**2) / 2) * np.ones(len(shown))
        grid["f"].plot((centres + steps * widths) / 1000, gains, color=colour, lw=1)[0].set_label(
            label
        )
    grid["f"].set(xlabel="kHz", ylabel="Gain", ylim=(0, 1.25), xlim=(0, None))
    grid["f"].legend(frameon=False, ncols=2, loc="upper right")
    moves = {
        "c": (
            "Centre moved, in bandwidths",
            (table.centre_hz - table.first_centre_hz) / table.first_bandwidth_hz,
        ),
        "b": ("Bandwidth, after / before", table.bandwidth_hz / table.first_bandwidth_hz),
        "a": ("Averaging, after / before", table.averaging_s / table.first_averaging_s),
    }
    for place, (title, values) in moves.items():
        spread = values.groupby(table.first_centre_hz / 1000).quantile([0, 0.5, 1]).unstack()
        grid[place].fill_between(
            spread.index, spread[0], spread[1], color=_COLOURS["test"], alpha=0.2, lw=0
        )
        grid[place].plot(spread[0.5], color=_COLOURS["test"], lw=1)
        grid[place].set(xlabel="First centre (kHz)", ylabel=title)
    for axes in grid.values():
        axes.spines[["top", "right"]].set_visible(False)
    return picture(figure, "png")


def spectrogram(
    wave: Float[np.ndarray, " samples"], sample_rate: int, marked: tuple[float, float] | None = None
) -> str:
    figure = Figure((3.6, 2.1))
    figure.subplots_adjust(0.17, 0.22, 0.97, 0.96)  # A layout engine would double the time.
    axes = figure.subplots()
    _draw_spectrogram(axes, wave, sample_rate)
    for second in marked or ():
        axes.axvline(second, color="white", ls="--", lw=0.8)
    return picture(figure, "jpeg")


def evidence(
    wave: Float[np.ndarray, " samples"],
    sample_rate: int,
    edges_s: np.ndarray,
    edges_hz: np.ndarray,
    values: Float[np.ndarray, "times frequencies"],
) -> str:
    figure = Figure((9, 5.6), layout="constrained")
    above, below = figure.subplots(2, sharex=True, sharey=True)
    _draw_spectrogram(above, wave, sample_rate, float(edges_s[0]))
    most = np.abs(values).max() or 1
    mesh = below.pcolormesh(
        edges_s, edges_hz / 1000, values.T, cmap="RdBu_r", vmin=-most, vmax=most
    )
    figure.colorbar(mesh, label="Log-odds when heard, less when not")
    below.set(xlabel="Time (s)", ylabel="kHz")
    above.label_outer()
    return picture(figure, "png")


def _draw_spectrogram(axes: Axes, wave: np.ndarray, sample_rate: int, start_s: float = 0.0) -> None:
    # About as many frames as bins, whether the clip is a syllable or a song.
    size = 2 ** int(np.clip(np.log2(4 * np.sqrt(len(wave))), 5, 10))
    wave = np.pad(_normalized(wave), (0, max(size - len(wave), 0)))
    frames = sliding_window_view(wave - wave.mean(), size)[:: size // 4] * np.hanning(size)
    power = np.abs(np.fft.rfft(frames).T) ** 2 / size
    db = 10 * np.log10(power + 1e-12)
    extent = (start_s, start_s + len(wave) / sample_rate, 0, sample_rate / 2000)
    floor = max(db.max() - 70, -120)
    axes.imshow(
        db, "magma", aspect="auto", origin="lower", extent=extent, vmin=floor, vmax=floor + 70
    )
    axes.set(xlabel="Time (s)", ylabel="kHz")


def sounds(wave: Float[np.ndarray, " samples"], sample_rate: int) -> dict[int, str]:
    """Returns playable versions of a wave, by how many times slower each plays."""
    slowdowns = (1, 10) if sample_rate > _ULTRASONIC_RATE else (1,)
    return {slowdown: _sound(wave, sample_rate / slowdown) for slowdown in slowdowns}


def _sound(wave: Float[np.ndarray, " samples"], sample_rate: float) -> str:
    """Returns an MP3, which every browser plays, at a level that can be heard."""
    buffer = io.BytesIO()
    resampled = soxr.resample(0.7 * _normalized(wave), sample_rate, _PLAYBACK_RATE)
    soundfile.write(buffer, resampled, _PLAYBACK_RATE, format="MP3")
    return uri("audio/mpeg", buffer.getvalue())


def _normalized(wave: np.ndarray) -> np.ndarray:
    return wave / (np.abs(wave).max() or 1)


def picture(figure: Figure, kind: str) -> str:
    return uri(f"image/{kind}", render(figure, kind))


def render(figure: Figure, kind: str) -> bytes:
    buffer = io.BytesIO()
    figure.savefig(buffer, format=kind, dpi=150)
    return buffer.getvalue()


def uri(mime: str, content: bytes) -> str:
    return f"data:{mime};base64,{base64.b64encode(content).decode()}"
