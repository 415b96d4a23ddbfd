"""Imaginary animals and noises, so that "none of these" is always an answer. They are made once."""

import functools
import itertools
from pathlib import Path
from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import Float
from scipy import signal

from jaxaudio import synthesis
from jaxaudio.storage import cache, files

_STRANGERS, _STRANGER_SAMPLES = 1024, 2**14
_POLES = (-0.5, 0.0, 0.0, 0.5, 0.9, 0.98, 0.997)
_CUTS = (0.5, 0.3, 0.5, 0.7)  # Of half the sample rate.
_GUSTS = ((0.0, 0), (0.8, 2), (0.8, 7))  # Each one's depth, and how many there are.
_NOISES, _NOISE_SAMPLES = 64, 2**17


class Imaginary(NamedTuple):
    strangers: Float[np.ndarray, "strangers samples"]
    noises: Float[np.ndarray, "noises longer"]


@functools.cache
def sounds() -> Imaginary:
    sources = [Path(__file__), *sorted(Path(synthesis.__file__).parent.glob("*.py"))]
    path = cache.kept("imaginary", " ".join(map(files.digest, sources)), _make)
    return Imaginary(**{name: own.astype("f") for name, own in files.read_arrays(path).items()})


def plain(samples: int) -> list[Float[np.ndarray, " samples"]]:
    """Returns hiss and rumble of several colours, each steady and in gusts."""
    rng, t = np.random.default_rng(0), np.linspace(0, 1, samples)
    colours = [signal.lfilter([1], [1, -pole], rng.standard_normal(samples)) for pole in _POLES]
    gusts = [1 + depth * np.sin(2 * np.pi * turns * t) for depth, turns in _GUSTS]
    return [(wave * gust).astype(np.float32) for wave in colours for gust in gusts]


def dull(samples: int) -> list[Float[np.ndarray, " samples"]]:
    """Returns the `plain` noises without high frequencies, as from a recorder with a lower rate."""
    filters = itertools.cycle(signal.butter(16, cut, output="sos") for cut in _CUTS)
    pairs = zip(filters, plain(samples), strict=False)
    return [signal.sosfilt(own, wave).astype(np.float32) for own, wave in pairs]


def _make(path: Path) -> None:
    def song(key: jax.Array) -> jax.Array:
        species_key, song_key = jax.random.split(key)
        return synthesis.sing(song_key, synthesis.imagine(species_key), _STRANGER_SAMPLES)[0]

    keys = jax.random.split(jax.random.key(0), _STRANGERS + _NOISES)
    noise = functools.partial(synthesis.noise, samples=_NOISE_SAMPLES)
    made = Imaginary(jax.lax.map(song, keys[_NOISES:]), jax.lax.map(noise, keys[:_NOISES]))
    files.write_arrays(path, {name: own.astype("float16") for name, own in made._asdict().items()})
