"""A detector's scores for one stretch of sound, in jnp and with fixed shapes.

`detection/` hears with the same picture, ear and head. But it matches templates and lists events in
NumPy, which is faster and cannot be exported. So those two steps are restated here.
"""

import math
from fractions import Fraction

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from jaxaudio.detection import events, head, hearing, matching, picture
from jaxaudio.detection.detector import Detector
from jaxaudio.detection.hearing import MARGIN, PLACES_PER_STEP, Grid
from jaxaudio.export.resampling import resample
from jaxaudio.frontends import ear, warped

Wave = Float[Array, " samples"]
Scores = Float[Array, " classes"]
Curve = Float[Array, " places"]


def of_clip(detector: Detector, wave: Wave, rate: int) -> Scores:
    """Returns `Detector.best_scores`."""
    grid = detector.grid
    wave = resample(wave, rate, grid.sample_rate)
    heard = _hear(grid, wave, grid.sample_rate, hearing.clip_steps(grid, len(wave)))
    said = head.answers(detector.params, *heard)
    return jnp.sqrt(said[..., 0] * said[..., 1]).max(axis=0)


def of_recording(detector: Detector, wave: Wave, rate: int) -> Scores:
    """Returns the score of each class's best event in a whole recording, or 0 if it has none."""
    grid, heard_rate = detector.grid, hearing.rate_for(detector.grid, rate)
    places = math.ceil((len(wave) - 0.5) / rate / grid.place_s)  # Those that begin within it.
    wave = resample(wave, rate, heard_rate)

    # Chunks of the samples' own numbers show where a recording of this length is cut.
    numbers = np.arange(1, len(wave) + 1)[:, None]
    step, parts = Fraction(grid.step * heard_rate, grid.sample_rate), []
    for chunk, steps in hearing.chunks(iter([numbers.astype(float)]), step):
        inside = np.flatnonzero(chunk)
        first, last = chunk[inside[[0, -1]], 0].astype(int)
        own = jnp.pad(wave[first - 1 : last], (inside[0], 0))
        parts.append(_answers(detector, own, heard_rate, steps))
    answers = jnp.pad(jnp.concatenate(parts), ((1, 1), (0, 0), (0, 0)))
    is_cut = jnp.pad(jnp.concatenate([*map(_last_lull, parts)]), 1) > 0

    has_templates = {own.label for own in detector.templates}
    return jnp.stack(
        [
            best_event(present, core, fit if label in has_templates else None, is_cut, places)
            for label, (present, core, fit) in enumerate(answers.transpose(1, 2, 0))
        ]
    )


def _hear(grid: Grid, wave: Wave, rate: int, steps: int) -> tuple[Array, ...]:
    framing = picture.Framing(grid.sample_rate, grid.hop, grid.window, rate, steps)
    room = framing.starts[-1] + framing.span - framing.margin
    wave = warped.centred(wave[:room])
    blocks = 0, int((framing.starts < framing.margin + len(wave)).sum())  # The rest are silent.
    sound = picture.Framed(jnp.pad(wave, (framing.margin, room - len(wave))), 0.0, 1.0, blocks)
    return hearing.of_framed(grid, framing, ear.weights(grid.ear), sound)


def _answers(
    detector: Detector, chunk: Wave, rate: int, steps: int
) -> Float[Array, "places classes 3"]:
    """Returns the chances of a call and of its core, and the fit, as `Detector.answers` does."""
    whole = hearing.chunk_steps(steps)
    features, is_sounding = (own[:steps] for own in _hear(detector.grid, chunk, rate, whole))
    room = (0, whole - steps)
    said = head.answers(
        detector.params, jnp.pad(features, (room, (0, 0))), jnp.pad(is_sounding, room)
    )
    inner = slice(MARGIN * PLACES_PER_STEP, (steps - MARGIN) * PLACES_PER_STEP)
    said, contrast = said[inner, :, :2], hearing.contrast(features)

    fits = []
    for label, core in enumerate(said[..., 1].T):
        own = [_fit(each, contrast, inner) for each in detector.templates if each.label == label]
        best = jnp.stack(own).max(axis=0) if own else jnp.zeros_like(core)
        fits.append(best * (core.max() >= events.LEAST_SCORE))
    return jnp.concatenate([said, jnp.stack(fits, axis=1)[..., None]], axis=2)


def _last_lull(answers: Float[Array, "places classes 3"]) -> Curve:
    """Returns 1 at the place of a chunk where `events.Stream` would cut, and 0 elsewhere."""
    places, is_lull = jnp.arange(len(answers)), answers[..., :2].max(axis=(1, 2)) < events.LULL
    return 1.0 * (places == jnp.where(is_lull, places, -1).max())


def _fit(template: matching.Template, contrast: Float[Array, "all bands"], inner: slice) -> Curve:
    """Returns one row of `matching.correlations`, at places that are a margin from the ends."""
    shape, length = template.shape, len(template.shape)
    first = inner.start - length // 2
    seen = contrast[first : first + inner.stop - inner.start + length - 1, template.bands]

    def matched(values: Array, pattern: np.ndarray) -> Array:
        return jax.lax.conv(values.T[None], jnp.asarray(pattern.T[None]), [1], "VALID")[0, 0]

    ones = np.ones((length, 1), np.float32)
    sums, squares = (matched(own.sum(axis=1, keepdims=True), ones) for own in (seen, seen**2))
    spreads = jnp.maximum(squares - sums**2 / shape.size, 0)
    return matched(seen, shape) / jnp.sqrt(spreads + shape.size * matching.NOISE**2)


def best_event(
    present: Curve, core: Curve, fit: Curve | None, is_cut: Bool[Array, " places"], places: int
) -> Float[Array, ""]:
    """Returns the best score of `events.of_answers`, among events that start in the first places.

    The curves have an empty place at each end. Every place is tried as an event's top: in each
    matrix here, the row is the top, and the column is any place.
    """
    count = len(core)
    column = jnp.arange(count)
    top = column[:, None]

    def before(is_it: Bool[Array, "..."]) -> Int[Array, "places 1"]:
        return jnp.where(is_it & (column < top), column, -1).max(axis=1, keepdims=True)

    def after(is_it: Bool[Array, "..."]) -> Int[Array, "places 1"]:
        return jnp.where(is_it & (column > top), column, count).min(axis=1, keepdims=True)

    def between(start: Array, stop: Array) -> Bool[Array, "places places"]:
        return (start <= column) & (column < stop)

    def dip(one: Array, other: Array) -> Int[Array, "places 1"]:
        return jnp.where(between(one + 1, other), core, jnp.inf).argmin(axis=1, keepdims=True)

    padded = jnp.pad(core, 1)
    smooth = 0.25 * padded[:-2] + 0.5 * core + 0.25 * padded[2:]
    height = smooth[:, None]
    is_low = smooth <= (1 - events.LEAST_DIP) * height
    is_top = (
        (height >= events.LEAST_SCORE)
        & (before(is_low) > before(smooth >= height))
        & (after(is_low) < after(smooth > height))
    )[:, 0]

    previous, following = before(is_top), after(is_top)
    is_outside = present < events.EDGE * present[:, None]
    first = jnp.where(previous < 0, 1, dip(previous, top))
    end = jnp.where(following == count, count - 1, dip(top, following))
    start = jnp.maximum(jnp.maximum(before(is_outside) + 1, before(is_cut)), first)
    stop = jnp.minimum(after(is_outside | is_cut), end)

    weights = between(start, stop) * (core + 1e-9)
    chances = jnp.sqrt(smooth * (weights @ present) / (weights.sum(axis=1) + 1e-30))
    chances = jnp.clip(chances, events.LEAST_CHANCE, 1 - events.LEAST_CHANCE)
    odds = jnp.log(chances / (1 - chances))
    if fit is not None:
        rim = jax.lax.div(stop - start, 4)
        best_fits = jnp.where(between(start + rim, stop - rim), fit, -1).max(axis=1)
        odds = events.joined_odds(odds, best_fits)
    return jnp.where(is_top & (start[:, 0] <= places), jax.nn.sigmoid(odds), 0).max()
