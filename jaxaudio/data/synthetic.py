"""Calls of six imaginary animals, for trying jaxaudio with nothing to download.

All six share one range of pitch, loudness and length, and call at any moment over coloured noise.
They differ only in how a call moves, so a network must learn more than a spectrum.
"""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
import soundfile
from jaxtyping import Float
from scipy import signal

SAMPLE_RATE = 8000

# Pitch in octaves, and loudness, as a call's progress t runs from 0 to 1.
_SPECIES: dict[str, Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]] = {
    "riser": lambda t: (0.7 * (t - 0.5), t**0),
    "faller": lambda t: (0.7 * (0.5 - t), t**0),
    "hooter": lambda t: (0 * t, t**0),
    "warbler": lambda t: (0.12 * np.sin(2 * np.pi * 4 * t), t**0),
    "triller": lambda t: (0 * t, np.sin(np.pi * 6 * t) ** 2),
    "mewer": lambda t: (0.5 * np.sin(np.pi * t) - 0.3, t**0),
}


def write(folder: Path, *, individuals: int = 10, calls: int = 5) -> Path:
    """Writes one-second clips and their table, with each individual as a group, into `folder`."""
    rng = np.random.default_rng(0)
    rows = []
    for species in _SPECIES:
        (folder / species).mkdir(parents=True)
        for individual in range(individuals):
            pitch_hz, overtone = 500 * 2 ** rng.uniform(0, 1.3), rng.uniform(0, 0.6)
            for call in range(calls):
                path = f"{species}/{individual}-{call}.wav"
                soundfile.write(folder / path, _clip(rng, species, pitch_hz, overtone), SAMPLE_RATE)
                rows.append({"path": path, "label": species, "group": f"{species}-{individual}"})
    pd.DataFrame(rows).to_csv(folder / "clips.csv", index=False)
    return folder


def _clip(
    rng: np.random.Generator, species: str, pitch_hz: float, overtone: float
) -> Float[np.ndarray, " samples"]:
    length = int(rng.uniform(0.35, 0.7) * SAMPLE_RATE)
    octaves, loudness = _SPECIES[species](np.linspace(0, 1, length))
    hz = pitch_hz * 2 ** (rng.uniform(0.7, 1.2) * octaves + rng.normal(0, 0.05))
    phase = 2 * np.pi * np.cumsum(hz) / SAMPLE_RATE
    call = (np.sin(phase) + overtone * np.sin(2 * phase)) * loudness
    call *= signal.windows.tukey(length, 0.2) / call.std()

    clip = signal.lfilter([1], [1, -rng.uniform(0, 0.9)], rng.standard_normal(SAMPLE_RATE))
    clip *= 10 ** (-rng.uniform(-3, 15) / 20) / clip.std()  # The call is -3 to 15 dB above it.
    start = rng.integers(SAMPLE_RATE - length)
    clip[start : start + length] += call
    return clip * rng.uniform(0.4, 0.9) / np.abs(clip).max()
