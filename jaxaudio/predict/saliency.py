"""Which times and frequencies a score rests on, found by quietening random parts of the sound.

It needs no gradient, so it suits any front end. The method is RISE (Petsiuk and others, 2018).
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from jaxaudio import parallel
from jaxaudio.dsp import spectral
from jaxaudio.errors import UserError
from jaxaudio.run.model import Model

_CELLS, _FINE = 8, 32  # Along each axis: of one mask, and of the map.
_HIDDEN, _GAIN = 0.3, 0.03
_MASKS = 512


class Saliency(NamedTuple):
    """A map of evidence for a label.

    Attributes:
        evidence: How much higher the label's log-odds are when that spot is heard than when not.
    """

    label: str
    score: float
    edges_s: Float[np.ndarray, " time_edges"]
    edges_hz: Float[np.ndarray, " frequency_edges"]
    evidence: Float[np.ndarray, "times frequencies"]


def explain(
    model: Model, wave: Float[np.ndarray, " samples"], label: str | None = None
) -> Saliency:
    """Maps the evidence in one window at the run's rate, by default for its best label."""
    task = model.decision.task
    scores = task.chances(model.logits(wave[None]))[0]
    label = label or model.classes[scores.argmax()]
    if label not in model.classes:
        raise UserError(f"The run has no class {label!r}. Use one of: {', '.join(model.classes)}.")
    place, rate = model.classes.index(label), model.config.data.sample_rate
    n_fft = 2 ** int(np.clip(np.log2(len(wave) / 8), 4, 9))
    spectrum = spectral.stft(jnp.asarray(wave), n_fft=n_fft, hop=n_fft // 4)
    # Finer at low frequencies, as most front ends are.
    edges_hz = rate / 2 * (np.geomspace(1, 17, _FINE + 1) - 1) / 16
    rows = np.arange(len(spectrum)) * _FINE // len(spectrum)
    columns = np.digitize(np.fft.rfftfreq(n_fft, 1 / rate), edges_hz[1:-1])

    @jax.jit
    @jax.vmap
    def muffle(key: PRNGKeyArray) -> tuple[Array, Array]:
        mask = _mask(key)
        gains = _GAIN ** (1 - mask[rows][:, columns])
        muffled = spectral.istft(
            spectrum * gains, hop=n_fft // 4, present=jnp.ones(len(rows), bool)
        )
        return mask, jnp.where(wave == 0, 0, muffled[: len(wave)])  # Padding stays padding.

    def trial(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        masks, waves = jax.device_get(muffle(keys))
        return masks, task.log_odds(model.logits(waves), place)

    keys = jax.device_get(
        jax.random.split(jax.random.PRNGKey(0), (-(-_MASKS // model.batch), model.batch))
    )
    masks, odds = map(np.concatenate, zip(*parallel.each(trial, keys), strict=True))
    centred = masks - masks.mean(axis=0)
    slopes = np.tensordot(odds, centred, 1) / (centred**2).sum(axis=0)
    edges_s = np.linspace(0, len(wave) / rate, _FINE + 1)
    return Saliency(label, float(scores[place]), edges_s, edges_hz, slopes)


def _mask(key: PRNGKeyArray) -> Float[Array, "fine fine"]:
    """Draws coarse cells with soft edges at a random offset, so that the map is finer than they."""
    cell_key, offset_key = jax.random.split(key)
    cells = 1.0 * jax.random.bernoulli(cell_key, 1 - _HIDDEN, (_CELLS + 1, _CELLS + 1))
    size = _FINE // _CELLS
    smooth = jax.image.resize(cells, (_FINE + size, _FINE + size), "linear")
    return jax.lax.dynamic_slice(
        smooth, [*jax.random.randint(offset_key, (2,), 0, size + 1)], (_FINE, _FINE)
    )
