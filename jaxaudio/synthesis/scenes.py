"""What a recorder makes of imaginary animals: with noise, echo, and its own faults."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from jaxaudio.dsp import spectral
from jaxaudio.synthesis import calls, voice
from jaxaudio.synthesis.calls import RATE, Calls
from jaxaudio.synthesis.draws import Draws
from jaxaudio.synthesis.species import Species
from jaxaudio.synthesis.voice import HOP, PLACES, WINDOW, Wave

_ECHO_SAMPLES = 4096
_NOISE_DB = (-60.0, -6.0)  # Beside the loudest moment of an animal at 0 dB.
_COLOUR_DB = 3.0  # The SD of a microphone's gains.
_COLOUR_KNOTS = 10


class Scene(NamedTuple):
    """A recording with a peak of 1, and where each animal's calls lie in it, without their echo."""

    wave: Wave
    calls: Calls


def scene(
    key: PRNGKeyArray, animals: Species, levels_db: Float[Array, " animals"], samples: int
) -> Scene:
    """Returns a recording of several animals, whose traits are stacked along a first axis."""
    draw_key, noise_key, *keys = jax.random.split(key, 2 + len(levels_db))
    draw = Draws(draw_key, _ECHO_SAMPLES + 64 + samples // HOP)
    songs, times = jax.vmap(voice.sing, (0, 0, None))(jnp.stack(keys), animals, samples)
    heard = _with_echo(draw, (10 ** (levels_db[:, None] / 20) * songs).sum(axis=0))
    return Scene(_recorded(draw, heard + _background(draw, noise_key, samples)), times)


def _background(draw: Draws, key: PRNGKeyArray, samples: int) -> Wave:
    """Returns coloured noise, which may come in gusts, and may have a hum or a whine in it."""
    shape_db = draw.between(-55, 5) * PLACES + 6 * _curve(draw)
    from_whine = (PLACES - draw.between(0, 1)) / draw.between(0.004, 0.03)
    whine_db = draw.chance(0.25) * draw.between(5, 25) * jnp.exp(-(from_whine**2))
    gusts_db = draw.chance(0.4) * draw.between(0, 5) * calls.wander(draw, samples // HOP + 1, 12)
    gains = 10 ** ((shape_db + whine_db) / 20) * 10 ** (gusts_db[:, None] / 20)
    noise = spectral.istft(voice.white(key, gains.shape) * gains, hop=HOP)[:samples]
    return voice.loudest_to_one(noise) * 10 ** (draw.between(*_NOISE_DB) / 20)


def _with_echo(draw: Draws, wave: Wave) -> Wave:
    seconds = np.arange(_ECHO_SAMPLES, dtype=np.float32) / RATE
    decay_s = 0.05 * 14 ** draw.between(0, 1)  # To fall by 60 dB.
    tail = draw.normal(_ECHO_SAMPLES) * 1e-3 ** (seconds / decay_s)
    tail *= draw.chance(0.6) * 10 ** (draw.between(-25, 3) / 20) / jnp.linalg.norm(tail)
    size = len(wave) + _ECHO_SAMPLES
    echo = jnp.fft.irfft(jnp.fft.rfft(wave, size) * jnp.fft.rfft(tail, size), size)
    return voice.loudest_to_one(wave + echo[: len(wave)])


def _recorded(draw: Draws, wave: Wave) -> Wave:
    """Colours a wave, may cut its highest or lowest band, and may overload it."""
    gains_db = _COLOUR_DB * (_curve(draw) + draw.between(-3, 3) * PLACES)
    gains_db -= draw.chance(0.25) * jnp.clip(600 * (PLACES - draw.between(0.75, 1)), 0, 50)
    gains_db -= draw.chance(0.25) * jnp.clip(200 * (draw.between(0, 0.25) - PLACES), 0, 40)
    spectra = spectral.stft(wave, n_fft=WINDOW, hop=HOP) * 10 ** (gains_db / 20)
    wave = spectral.istft(spectra, hop=HOP)[: len(wave)]
    drive = 1 + draw.chance(0.1) * draw.between(0, 2)
    return jnp.clip(drive * wave / (jnp.abs(wave).max() + 1e-20), -1, 1)


def _curve(draw: Draws) -> Float[Array, " bins"]:
    return calls.course(draw.normal(_COLOUR_KNOTS), jnp.asarray(PLACES))
