"""Imaginary animals and noises, so that "none of these" is always an answer. They are made once."""

import functools
from pathlib import Path
from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import Float

from jaxaudio import synthesis
from jaxaudio.storage import cache, files

_STRANGERS, _STRANGER_SAMPLES = 1024, 2**14
_NOISES, _NOISE_SAMPLES = 64, 2**17


class Imaginary(NamedTuple):
    strangers: Float[np.ndarray, "strangers samples"]
    noises: Float[np.ndarray, "noises longer"]


@functools.cache
def sounds() -> Imaginary:
    sources = [Path(__file__), *sorted(Path(synthesis.__file__).parent.glob("*.py"))]
    path = cache.kept("imaginary", " ".join(map(files.digest, sources)), _make)
    return Imaginary(**{name: own.astype("f") for name, own in files.read_arrays(path).items()})


def _make(path: Path) -> None:
    def song(key: jax.Array) -> jax.Array:
        species_key, song_key = jax.random.split(key)
        return synthesis.sing(song_key, synthesis.imagine(species_key), _STRANGER_SAMPLES)[0]

    keys = jax.random.split(jax.random.key(0), _STRANGERS + _NOISES)
    noise = functools.partial(synthesis.noise, samples=_NOISE_SAMPLES)
    made = Imaginary(jax.lax.map(song, keys[_NOISES:]), jax.lax.map(noise, keys[:_NOISES]))
    files.write_arrays(path, {name: own.astype("float16") for name, own in made._asdict().items()})
