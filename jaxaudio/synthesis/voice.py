"""An imaginary animal's sound: a tone and a noise, through formants, shaped into calls."""

import math

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Complex, Float, PRNGKeyArray

from jaxaudio.dsp import spectral
from jaxaudio.synthesis import calls
from jaxaudio.synthesis.calls import RATE, STEP, Calls, Performance
from jaxaudio.synthesis.draws import Draws
from jaxaudio.synthesis.species import FORMANTS, Species

Wave = Float[Array, " samples"]
Spectra = Complex[Array, "frames bins"]
WINDOW, HOP = 512, 256
_CORNER_HZ = 400.0
_HZ = np.fft.rfftfreq(WINDOW, 1 / RATE).astype(np.float32)
# Each bin's place from 0 to 1, on a scale that is linear at the bottom and logarithmic above.
PLACES = np.log1p(_HZ / _CORNER_HZ) / np.log1p(_HZ[-1] / _CORNER_HZ)
_SINE_TERMS = np.array([(-1) ** k / math.factorial(2 * k + 1) for k in range(5, -1, -1)], "f")
_HIGHEST = 0.47  # Cycles a sample. No harmonic lies above.


def sing(key: PRNGKeyArray, animal: Species, samples: int) -> tuple[Wave, Calls]:
    """Returns one bout, with a power of about 1 where it is loudest, and where its calls lie."""
    draw_key, noise_key = jax.random.split(key)
    draw = Draws(draw_key, 128 + samples // 48)
    performance, times = calls.perform(draw, animal, samples)
    # Without this scaling, XLA computes the tone again inside each frame, ten times more slowly.
    tone = loudest_to_one(_tone(draw, animal, performance, samples))
    tone = spectral.stft(tone, n_fft=WINDOW, hop=HOP)
    progress = performance.progress[:: HOP // STEP][: len(tone)]
    loudness = performance.amplitude[:: HOP // STEP][: len(tone)]
    formants = _formants(animal, progress) * _timbre(animal, progress, loudness)
    breath = calls.course(animal.normal("breath"), progress)
    noisiness_db = (
        22 * animal.normal("noisiness") - 12 + animal.times("breath_depth", 1.0, 25.0) * breath
    )
    share = jax.nn.sigmoid(noisiness_db * np.log(10) / 10)[:, None]
    noise = white(noise_key, tone.shape) * _noise_band(animal) * formants
    mixed = jnp.sqrt(1 - share) * _level(tone * formants) + jnp.sqrt(share) * _level(noise)

    steady = spectral.istft(mixed, hop=HOP)[:samples]
    amplitude = calls.stretched(performance.amplitude, STEP)[:samples]
    return loudest_to_one(steady * amplitude * _pulses(draw, animal, samples)), times


def white(key: PRNGKeyArray, shape: tuple[int, ...]) -> Spectra:
    real, imaginary = jax.random.uniform(key, (2, *shape), minval=-1, maxval=1)
    return jax.lax.complex(real, imaginary)


def loudest_to_one(wave: Wave) -> Wave:
    """Scales a wave so that its loudest window has a power of 1."""
    windows = jnp.pad(wave, (0, -len(wave) % WINDOW)).reshape(-1, WINDOW)
    return wave * jax.lax.rsqrt((windows**2).mean(axis=1).max() + 1e-20)


def _tone(draw: Draws, animal: Species, performance: Performance, samples: int) -> Wave:
    steps = len(performance.octaves)
    turns = animal.times("vibrato_rate", 4.0, 120.0) * np.arange(steps) * STEP / RATE
    vibrato = jnp.sin(2 * np.pi * (turns + draw.between(0, 1)))
    octaves = performance.octaves + animal.times("roughness", 3e-4, 0.1) * calls.wander(
        draw, steps, 5
    )
    octaves += animal.has("vibrato", 0.3) * animal.times("vibrato_depth", 0.008, 0.25) * vibrato
    pitch_hz = animal.times("pitch", 55.0, 6500.0)
    cycles = calls.stretched(jnp.clip(pitch_hz * 2**octaves / RATE, 1e-3, _HIGHEST), STEP)[:samples]
    phase = jnp.cumsum(cycles)

    # Low voices need many harmonics to reach as high.
    reach_hz = jnp.maximum(pitch_hz, 600) * animal.times("brightness", 0.15, 8.0)
    ratio = jnp.exp(-pitch_hz / reach_hz)
    even = ratio * _harmonics(2 * phase, 2 * cycles, ratio**2)
    tone = (
        _harmonics(phase, cycles, ratio)
        - jnp.clip(animal.between("hollowness", -2.0, 1.0), 0, 1) * even
    )
    interval, gain = animal.between("second_tone", 0.0, 1.0)
    interval = 2 ** (2.5 * interval - 1)
    second = 10 ** (-1.2 * gain) * _harmonics(interval * phase, interval * cycles, ratio**2)
    return tone + animal.has("second_tone", 0.2) * second


def _harmonics(phase: Wave, cycles: Wave, ratio: Float[Array, ""]) -> Wave:
    """Returns the sum of all harmonics that fit, each `ratio` of the last, in closed form."""
    count, turn = jnp.floor(_HIGHEST / cycles), phase - jnp.round(phase)
    beyond = _sine((count + 1) * turn) - ratio * _sine(count * turn)
    nearness = (1 - ratio) ** 2 + 4 * ratio * _sine(turn / 2) ** 2
    return (_sine(turn) - jnp.exp(count * jnp.log(ratio)) * beyond) / nearness


def _sine(turns: Wave) -> Wave:
    """Returns sin(2π turns) by Taylor's series, which on a CPU is faster than jnp.sin."""
    halves = jnp.round(2 * turns)
    x = np.pi * (2 * turns - halves)
    series = x * jnp.polyval(_SINE_TERMS, x * x)
    return jnp.where(halves % 2 == 0, series, -series)


def _formants(animal: Species, progress: Float[Array, " frames"]) -> Float[Array, "frames bins"]:
    """Returns the gains of resonances that move during a call, as vowels do."""
    paths = jax.vmap(calls.course, (0, None))(
        animal.normal("vowels").reshape(FORMANTS, -1), progress
    )
    usual = np.linspace(0.3, 0.72, FORMANTS) + 0.09 * animal.normal("formants")
    usual += 0.08 * animal.normal("size")
    centres = usual[:, None] + animal.times("vowel_depth", 0.004, 0.12) * paths
    widths = animal.times("formant_widths", 0.015, 0.08)[:, None, None]
    peaks = 1 / (1 + ((PLACES - centres[..., None]) / widths) ** 2)
    gains = (animal.times("formant_gains", 0.2, 1.0)[:, None, None] * peaks).sum(axis=0)
    return jnp.where(animal.has("formants", 0.65), gains, 1)


def _timbre(
    animal: Species, progress: Float[Array, " frames"], loudness: Float[Array, " frames"]
) -> Float[Array, "frames bins"]:
    """Returns a body's fixed gains, tilted as a call goes on, and towards the top if it is loud."""
    body = calls.course(animal.normal("body"), jnp.asarray(PLACES))
    tilt_db = 12 * (animal.normal("darkening") + 0.5) * (0.5 - progress)
    tilt_db += animal.times("effort", 1.0, 40.0) * (loudness / (loudness.max() + 1e-9) - 1)
    gains_db = animal.times("body_depth", 0.5, 10.0) * body + tilt_db[:, None] * PLACES
    return jnp.exp(gains_db * np.log(10) / 20)


def _noise_band(animal: Species) -> Float[Array, " bins"]:
    centre, width, steepness = animal.between("noise_band", 0.0, 1.0)
    distances = jnp.abs(PLACES - 0.15 - 0.85 * centre**0.7) / (0.015 * 40**width)
    return 1 / (1 + distances ** (1.5 + 3 * steepness))


def _level(spectra: Spectra) -> Spectra:
    """Gives frames nearly the same power, so that loudness is left to the performance."""
    power = (spectra.real**2 + spectra.imag**2).mean(axis=1, keepdims=True)
    return spectra * jax.lax.rsqrt(power + 0.1 * power.mean() + 1e-20)


def _pulses(draw: Draws, animal: Species, samples: int) -> Wave:
    """Returns the quick beats of a rasp, a croak or a purr: a sudden rise and a decay each."""
    unevenness = animal.times("pulse_unevenness", 0.01, 0.8)
    rate_hz = animal.times("pulse_rate", 8.0, 300.0) * jnp.exp(
        unevenness * calls.wander(draw, samples, 256)
    )
    within = jnp.cumsum(rate_hz / RATE) % 1
    sharp = within * animal.times("pulse_sharpness", 2.0, 30.0)
    return jnp.where(animal.has("pulses", 0.3), sharp * jnp.exp(-sharp) * (1 - within**8), 1)
