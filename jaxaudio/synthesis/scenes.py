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
from jaxaudio.synthesis.voice import HOP, PLACES, WINDOW, Spectra, Wave

Gains = Float[Array, "frames bins"]
_ECHO_SAMPLES = 4096
_CLARITY_DB = (18.0, 85.0)  # How far a tone, at its loudest, stands above the noise in its band.
_LOUDEST_NOISE_DB = 12.0  # Over all bands, beside the loudest moment of the sound.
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
    record_key, *keys = jax.random.split(key, 1 + len(levels_db))
    songs, times = jax.vmap(voice.sing, (0, 0, None))(jnp.stack(keys), animals, samples)
    return Scene(record(record_key, (10 ** (levels_db[:, None] / 20) * songs).sum(axis=0)), times)


def record(key: PRNGKeyArray, wave: Wave) -> Wave:
    """Returns a sound as some recorder hears it in some place, with a peak of 1."""
    draw_key, noise_key = jax.random.split(key)
    draw = Draws(draw_key, _ECHO_SAMPLES + 128 + 3 * len(wave) // HOP)
    spectra = spectral.stft(_with_echo(draw, wave), n_fft=WINDOW, hop=HOP)
    spectra += voice.white(noise_key, spectra.shape) * _noise_gains(draw, spectra)
    wave = spectral.istft(spectra * _microphone(draw), hop=HOP)[: len(wave)]
    drive = 1 + draw.chance(0.1) * draw.between(0, 2)
    return jnp.clip(drive * wave / (jnp.abs(wave).max() + 1e-20), -1, 1)


def noise(key: PRNGKeyArray, samples: int) -> Wave:
    """Returns a recording without any animal, with a peak of 1."""
    draw_key, noise_key = jax.random.split(key)
    draw = Draws(draw_key, 128 + 3 * samples // HOP)
    steady, knocks = _noise_powers(draw, samples // HOP + 1)
    spectra = voice.white(noise_key, steady.shape) * jnp.sqrt(steady + knocks) * _microphone(draw)
    wave = spectral.istft(spectra, hop=HOP)[:samples]
    return wave / jnp.abs(wave).max()


def _noise_gains(draw: Draws, spectra: Spectra) -> Gains:
    """Returns a noise that a sound stands out of to some degree, whichever bands each one fills."""
    steady, knocks = _noise_powers(draw, len(spectra))
    power = spectra.real**2 + spectra.imag**2
    clarity = jnp.linalg.norm(power / steady, axis=1).max()
    scale = clarity / 10 ** (draw.between(*_CLARITY_DB) / 10)
    most = 10 ** (_LOUDEST_NOISE_DB / 10) * power.mean(axis=1).max() / steady.mean()
    return jnp.sqrt(jnp.minimum(scale, most) * (steady + knocks))


def _noise_powers(draw: Draws, frames: int) -> tuple[Gains, Gains]:
    """Returns coloured noise that may have gusts, a hum or a whine; and any knocks or rain."""
    shape_db = draw.between(-55, 5) * PLACES + 6 * _curve(draw)
    from_whine = (PLACES - draw.between(0, 1)) / draw.between(0.004, 0.03)
    whine_db = draw.chance(0.25) * draw.between(5, 25) * jnp.exp(-(from_whine**2))
    gusts_db = draw.chance(0.4) * draw.between(0, 5) * calls.wander(draw, frames, 12)
    steady = 10 ** ((shape_db + whine_db) / 10) * 10 ** (gusts_db[:, None] / 10)

    is_knock = draw.chance(0.25) & (draw.normal(frames) > draw.between(1, 2.2))
    knock_db = shape_db + 8 * _curve(draw) + draw.between(3, 18)
    return steady, (is_knock * jnp.exp(draw.normal(frames)))[:, None] * 10 ** (knock_db / 10)


def _with_echo(draw: Draws, wave: Wave) -> Wave:
    seconds = np.arange(_ECHO_SAMPLES, dtype=np.float32) / RATE
    decay_s = 0.05 * 14 ** draw.between(0, 1)  # To fall by 60 dB.
    tail = draw.normal(_ECHO_SAMPLES) * 1e-3 ** (seconds / decay_s)
    tail *= draw.chance(0.6) * 10 ** (draw.between(-25, 3) / 20) / jnp.linalg.norm(tail)
    size = len(wave) + _ECHO_SAMPLES
    echo = jnp.fft.irfft(jnp.fft.rfft(wave, size) * jnp.fft.rfft(tail, size), size)
    return voice.loudest_to_one(wave + echo[: len(wave)])


def _microphone(draw: Draws) -> Float[Array, " bins"]:
    """Returns gains that colour a sound, and may cut its highest or lowest band."""
    gains_db = _COLOUR_DB * (_curve(draw) + draw.between(-3, 3) * PLACES)
    gains_db -= draw.chance(0.25) * jnp.clip(600 * (PLACES - draw.between(0.75, 1)), 0, 50)
    gains_db -= draw.chance(0.25) * jnp.clip(200 * (draw.between(0, 0.25) - PLACES), 0, 40)
    return 10 ** (gains_db / 20)


def _curve(draw: Draws) -> Float[Array, " bins"]:
    return calls.course(draw.normal(_COLOUR_KNOTS), jnp.asarray(PLACES))
