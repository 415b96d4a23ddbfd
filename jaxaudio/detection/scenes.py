"""Sets calls into backgrounds, so that a head learns from what it will hear in the field.

Strangers, and decoys cut from the backgrounds, are set in just as calls are. So neither a cut's
edge, nor what is left of a clip's noise, nor being loud gives a class away.
"""

import dataclasses
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import soxr
from jaxtyping import Array, Float
from scipy import stats

from jaxaudio.detection import cleaning, head, imaginary, material
from jaxaudio.detection.cleaning import Analysis, Call
from jaxaudio.detection.hearing import FRAMES_PER_PLACE, Wave
from jaxaudio.detection.labelled import CLIP
from jaxaudio.detection.material import SCENE_FRAMES, Material, Piece, Taken

MADE = -1  # In place of the stretch, or of the part, of a background that is imaginary.
_CLIP_SHARE = 0.15  # Of the backgrounds are loose clips as they are, if there are any.
_SILENT_SHARE = 0.05
_ENDS_SHARE = 0.15  # Of the scenes are of a recording that begins or ends within them.
_AUDIBLE_DB, _LOUDEST_DB = 12.0, 60.0  # Of a call's `cleaning.clarity`.
_USABLE_DB = 11.0
_SPEED_SD = (0.035, 0.1)  # Between these, it is a share of how much the calls differ in pitch.
_OF_PITCH_SD = 0.3
_RAW_SHARE = 0.35  # Of the calls keep some of what was heard with them.
_BOUT_SHARE = 0.15  # Of the calls are followed at once by another.
_ALIKE_SHARE = 0.6  # Of the strangers.
_MOST_DECOYS = 512
_ECHO_FRAMES = 24
_COLOUR_DB, _COLOUR_KNOTS = 3.0, 8
Rng = np.random.Generator


class Style(NamedTuple):
    """How crowded a scene is, and how far from the recordings it may stray.

    Attributes:
        calls: The mean pause after a call, in frames.
        others: And after a stranger, and after a decoy.
        raise_db: How much clearer a call may be than it was.
        lower_db: And how much fainter. Cleaning costs a call about 2 dB.
        faintest_db: The least `cleaning.clarity` that a clearer call is brought down to.
        made_share: Of the backgrounds are imaginary, even if there are real ones.
        plain_share: Of a pool, at most, are pieces of the recordings with nothing added.
    """

    calls: float = 75.0
    others: float = 85.0
    raise_db: float = 14.0
    lower_db: float = 10.0
    faintest_db: float = 26.0
    made_share: float = 0.12
    plain_share: float = 0.3


LESSON = Style()
# Calls fill about a fortieth of its time. In the field they are rare, and then false alarms matter.
TRIAL = Style(
    calls=1200.0, others=600.0, raise_db=4.0, lower_db=-2.0, faintest_db=28.0, made_share=0.0
)


class Scene(NamedTuple):
    """A wave, its `head.CALL`s, and the parts that its calls and its background are from."""

    wave: Wave
    calls: np.ndarray
    parts: tuple[int, int]


@dataclasses.dataclass(frozen=True, eq=False)
class Stage:
    """The material, sorted by part, with the sounds that are none of the classes.

    Attributes:
        calls: By part, each class's.
        pieces: By part and kind: those with no call, those with marks, and those of loose clips.
    """

    material: Material
    calls: dict[int, list[list[Taken]]]
    pieces: dict[int, tuple[list[Piece], list[Piece], list[Piece]]]
    decoys: dict[int, list[Call]]
    strangers: list[Call]
    noises: list[Piece]
    speed_sd: float


def stage(own: Material, scenes: int) -> Stage:
    """Prepares enough sounds that are none of the classes for so many scenes."""
    rng, made, window = np.random.default_rng(0), imaginary.sounds(), own.grid.bands.window
    nothing = np.zeros(0, head.CALL)
    noises = [
        Piece(wave, nothing, Analysis(wave, window).floor, MADE) for wave in made.noises[:scenes]
    ]
    calls: dict[int, dict[Any, list[Taken]]] = {}
    for taken in _clear_enough(own):
        calls.setdefault(own.parts[taken.stretch], {}).setdefault(taken.labels, []).append(taken)
    pieces: Any = {part: ([], [], []) for part in own.parts}
    for piece in own.pieces:
        kind = 2 if own.kinds[piece.stretch] == CLIP else int(piece.calls["sure"].any())
        pieces[own.parts[piece.stretch]][kind].append(piece)

    real = [piece for piece in own.pieces if own.kinds[piece.stretch] != CLIP]
    decoys: dict[int, list[Call]] = {}
    for _ in range(min(scenes, _MOST_DECOYS)):
        piece = _any(rng, real if real and rng.random() > LESSON.made_share else noises)
        part = MADE if piece.stretch == MADE else own.parts[piece.stretch]
        decoys.setdefault(part, []).extend(_decoy(rng, own, piece))
    strangers = [_stranger(rng, own, wave) for wave in made.strangers[: 2 * scenes]]
    by_class = {part: [*each.values()] for part, each in calls.items()}
    return Stage(own, by_class, pieces, decoys, strangers, noises, _speed_sd(own))


def compose(stage: Stage, rng: Rng, parts: tuple[int, int], style: Style = LESSON) -> Scene:
    """Returns a scene with calls from the first of the `parts`, in a background from the second."""
    grid = stage.material.grid
    piece = _background(stage, rng, parts[1], style)
    background, calls = looped(piece, grid.hop, int(rng.integers(len(piece.wave))))
    sounds, place = np.zeros_like(background), FRAMES_PER_PLACE * grid.hop
    speed_sd = _SPEED_SD[0] if style == TRIAL else stage.speed_sd

    def put(call: Call, wave: Wave, start: int) -> None:
        first, end = max(start, 0), min(start + len(wave), len(sounds))
        sounds[first:end] += _gain(rng, call, piece, style) * wave[first - start : end - start]

    if by_class := stage.calls.get(parts[0]):
        taken_up = calls[calls["sure"]]
        draw = functools.partial(_a_call, rng, by_class)
        for (call, labels), wave, start in _in_turn(rng, draw, style.calls, grid.hop, speed_sd):
            stop = start + len(wave)
            if not ((taken_up["start"] * place < stop) & (taken_up["stop"] * place > start)).any():
                put(call, wave, start)
                rows = material.as_calls(start, stop, call, labels, grid)
                calls = np.append(calls, _sure_if_inside(np.array(rows, head.CALL)))
    decoys = stage.decoys.get(parts[1], []) + stage.decoys.get(MADE, [])
    for others in filter(None, [stage.strangers, decoys]):
        draw_other = functools.partial(lambda among: (_any(rng, among), ()), others)
        for (call, _), wave, start in _in_turn(rng, draw_other, style.others, grid.hop, speed_sd):
            put(call, wave, start)

    if rng.random() < _SILENT_SHARE and style != TRIAL and not len(piece.calls):
        background = background * 0
    wave = np.array(_recorded(background, sounds, *_acoustics(rng, grid.hop)))
    if rng.random() < _ENDS_SHARE and style != TRIAL:
        first = max(rng.uniform(-0.8, 0.8), 0.0)
        end = min(first + rng.uniform(0.1, 1), 1.0)
        wave[: int(first * len(wave))], wave[int(end * len(wave)) :] = 0, 0
        calls = _sure_if_inside(calls, first, end)
    is_real = piece.stretch != MADE or parts[1] in stage.decoys
    return Scene(wave, calls, parts if is_real else (parts[0], MADE))


def looped(piece: Piece, hop: int, offset: int = 0) -> tuple[Wave, np.ndarray]:
    """Returns a scene's length of a piece that goes round and round, and the calls in that."""
    samples, place = SCENE_FRAMES * hop, FRAMES_PER_PLACE * hop
    wave = np.resize(np.roll(piece.wave - piece.wave.mean(), -offset), samples)
    firsts = np.arange(-offset, samples, len(piece.wave))[: head.MOST_CALLS] / place
    calls = np.tile(piece.calls, len(firsts))
    for end in ("start", "stop"):
        calls[end] += firsts.repeat(len(piece.calls))
    return wave, _sure_if_inside(calls)


def _clear_enough(own: Material) -> list[Taken]:
    """Leaves out the faintest calls, of which too little is left once their noise is gone."""
    levels = pd.Series([10 * np.log10(taken.call.clarity + 1e-9) for taken in own.calls])
    kinds = [f"{taken.labels} {own.parts[taken.stretch]}" for taken in own.calls]
    least = levels.groupby(kinds).transform("median").clip(upper=_USABLE_DB)
    return [taken for taken, is_kept in zip(own.calls, levels >= least, strict=True) if is_kept]


def _speed_sd(own: Material) -> float:
    pitches = pd.Series([np.log(taken.call.spectrum.argmax() + 1) for taken in own.calls])
    middles = pitches.groupby([str(taken.labels) for taken in own.calls]).transform("median")
    return float(
        np.clip(
            _OF_PITCH_SD * stats.median_abs_deviation(pitches - middles, scale="normal"), *_SPEED_SD
        )
    )


def _any(rng: Rng, among: Sequence[Any]) -> Any:
    return among[int(rng.integers(len(among)))]


def _a_call(rng: Rng, by_class: list[list[Taken]]) -> tuple[Call, tuple[int, ...]]:
    return _any(rng, _any(rng, by_class))[:2]


def _background(stage: Stage, rng: Rng, part: int, style: Style) -> Piece:
    quiet, marked, clips = stage.pieces.get(part, ([], [], []))
    if style != TRIAL and clips and rng.random() < _CLIP_SHARE:
        return _any(rng, clips)
    real = [own for own in (quiet, marked) if own]
    return _any(rng, _any(rng, real) if real and rng.random() >= style.made_share else stage.noises)


def _in_turn(
    rng: Rng, draw: Callable[[], tuple[Call, Any]], pause_frames: float, hop: int, speed_sd: float
) -> Iterator[tuple[tuple[Call, Any], Wave, int]]:
    """Yields sounds one after another through a scene: each, its varied wave and its start."""
    start = int(rng.exponential(pause_frames) * hop) - 16 * hop
    while start < SCENE_FRAMES * hop:
        drawn = draw()
        kept = rng.random() * (rng.random() < _RAW_SHARE)
        speed = np.exp(speed_sd * rng.standard_normal())
        wave = soxr.resample(drawn[0].clean + np.float32(kept) * drawn[0].rest, speed, 1, "QQ")
        if start + len(wave) > 0:
            yield drawn, wave, start
        pause = rng.exponential(2 if rng.random() < _BOUT_SHARE else pause_frames)
        start += max(len(wave), hop) + int(pause * hop)


def _gain(rng: Rng, call: Call, piece: Piece, style: Style) -> float:
    """Returns a gain that leaves a call audible, and not much clearer than it ever was."""
    own_db = 10 * np.log10(call.clarity + 1e-9)
    least_db = np.clip(own_db - style.lower_db, _AUDIBLE_DB, style.faintest_db)
    most_db = np.clip(own_db + style.raise_db, least_db + 2, _LOUDEST_DB)
    wanted_db = least_db + (most_db - least_db) * rng.random() ** 1.3
    return np.sqrt(10 ** (wanted_db / 10) / (cleaning.clarity(call.spectrum, piece.floor) + 1e-30))


def _sure_if_inside(calls: np.ndarray, first: float = 0.0, end: float = 1.0) -> np.ndarray:
    """Returns the calls between two shares of a scene. One that is mostly outside is not sure."""
    places = SCENE_FRAMES / FRAMES_PER_PLACE
    calls = calls[(calls["stop"] > first * places) & (calls["start"] < end * places)]
    lengths = calls["stop"] - calls["start"]
    calls["start"], calls["stop"] = (
        calls[at].clip(first * places, end * places) for at in ("start", "stop")
    )
    calls["sure"] &= calls["stop"] - calls["start"] > np.minimum(0.6 * lengths, 16)
    return calls


def _decoy(rng: Rng, own: Material, piece: Piece) -> list[Call]:
    """Returns a stretch with no call that is taken out as if it were one. Loud ones come often."""
    like, place = _any(rng, own.calls), FRAMES_PER_PLACE * own.grid.hop
    length, band = min(len(like.call.clean), len(piece.wave)), own.bands[like.labels[0]]
    first = rng.integers(max(len(piece.wave) - 4 * length, 0) + 1)
    analysis = Analysis(piece.wave[first : first + 4 * length], own.grid.bands.window)
    clearness = cleaning.clarity(analysis.power * (1 if band is None else band), analysis.floor)
    middle = int(clearness.argmax()) * analysis.hop
    start = min(max(middle - length // 2, 0), len(analysis.wave) - length)
    places = (first + start) / place, (first + start + length) / place
    if ((piece.calls["start"] < places[1]) & (piece.calls["stop"] > places[0])).any():
        return []
    return cleaning.take(analysis, band, [(start, start + length)]) if analysis.wave.any() else []


def _stranger(rng: Rng, own: Material, wave: Wave) -> Call:
    """Returns about a call's length of an imaginary song. Many are played at that call's pitch."""
    like, sounding = _any(rng, own.calls).call, np.flatnonzero(wave)
    wave = wave[sounding[0] : sounding[-1] + 1] if len(sounding) > 1 else wave
    if rng.random() < _ALIKE_SHARE:
        pitch = (np.abs(np.fft.rfft(wave)).argmax() + 1) / len(wave)
        wanted = np.sqrt((like.hz[0] + 0.01) * like.hz[1]) * 2 ** rng.uniform(-0.6, 0.6)
        wave = soxr.resample(wave, np.clip(wanted / pitch, 1 / 8, 4), 1)
    length = min(int(len(like.clean) * 2 ** rng.uniform(-1, 1.5)) + 2, len(wave))
    loudest = np.abs(wave).argmax()
    start = np.clip(loudest - rng.integers(length), 0, len(wave) - length)
    analysis = Analysis(wave[start : start + length], own.grid.bands.window)
    return cleaning.take(analysis, None, [(0, length)])[0]


def _acoustics(rng: Rng, hop: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Draws an echo, and the decibels at some frequencies of the distance and of the microphone."""
    lags = np.arange(_ECHO_FRAMES * hop) / (_ECHO_FRAMES * hop)
    tail = rng.standard_normal(len(lags)) * 1e-3 ** (lags / rng.uniform(0.1, 1))
    echo = tail / np.linalg.norm(tail) * 10 ** (rng.uniform(-20, 3) / 20) * (rng.random() < 0.5)
    echo[0] = 1
    distance_db = -rng.uniform(0, 12) * rng.random() * np.linspace(-0.25, 0.75, _COLOUR_KNOTS)
    microphone_db = _COLOUR_DB * rng.standard_normal(_COLOUR_KNOTS)
    return (echo / np.linalg.norm(echo)).astype("f"), distance_db, microphone_db


@jax.jit
def _recorded(
    background: Float[Array, " samples"],
    sounds: Float[Array, " samples"],
    echo: Float[Array, " lags"],
    distance_db: Float[Array, " knots"],
    microphone_db: Float[Array, " knots"],
) -> Float[Array, " samples"]:
    size = len(sounds) + len(sounds) // 8  # Room for the echo, at a length that is quick.
    shares = np.linspace(0, 1, size // 2 + 1, dtype=np.float32)

    def gains(knots_db: Array, places: np.ndarray) -> Array:
        return jnp.interp(places, np.linspace(0, 1, len(knots_db)), 10 ** (knots_db / 20))

    far = jnp.fft.rfft(sounds, size) * jnp.fft.rfft(echo, size) * gains(distance_db, shares)
    spectrum = (far + jnp.fft.rfft(background, size)) * gains(microphone_db, np.sqrt(shares))
    return jnp.fft.irfft(spectrum, size)[: len(sounds)]
