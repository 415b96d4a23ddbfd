"""Imaginary species, their calls, and the scenes that they are heard in (docs/reference/ear.md).

All are pure functions of a key and one example, so `jax.vmap` and `jax.jit` apply.
"""

from jaxaudio.synthesis.calls import RATE, Calls
from jaxaudio.synthesis.scenes import Scene, noise, record, scene
from jaxaudio.synthesis.species import Species, imagine, individual, relative
from jaxaudio.synthesis.voice import sing

__all__ = [
    "RATE",
    "Calls",
    "Scene",
    "Species",
    "imagine",
    "individual",
    "noise",
    "record",
    "relative",
    "scene",
    "sing",
]
