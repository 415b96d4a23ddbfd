"""Sounds made from a seed, for trying jaxaudio with nothing to download."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
import soundfile
from jaxtyping import Float
from scipy import signal

SAMPLE_RATE, _TONE_RATE = 8000, 16_000

# Pitch in octaves, and loudness, as a call's progress t runs from 0 to 1.
_SPECIES: dict[str, Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]] = {
    "riser": lambda t: (0.7 * (t - 0.5), t**0),
    "faller": lambda t: (0.7 * (0.5 - t), t**0),
    "hooter": lambda t: (0 * t, t**0),
    "warbler": lambda t: (0.12 * np.sin(2 * np.pi * 4 * t), t**0),
    "triller": lambda t: (0 * t, np.sin(np.pi * 6 * t) ** 2),
    "mewer": lambda t: (0.5 * np.sin(np.pi * t) - 0.3, t**0),
}


def animal_calls(folder: Path, *, individuals: int = 10, calls: int = 5) -> Path:
    """Writes one-second calls of six imaginary animals, with each individual as a group.

    All six share one range of pitch, loudness and length, and call at any moment over coloured
    noise. They differ only in how a call moves, so a network must learn more than a spectrum.
    """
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


def tone(
    t: Float[np.ndarray, " samples"],
    pitch_hz: float,
    *,
    am_depth: float = 0.0,
    am_hz: float = 20.0,
    fm_depth_hz: float = 0.0,
    fm_hz: float = 20.0,
    phases: tuple[float, float, float] = (0.0, 0.0, 0.0),
) -> Float[np.ndarray, " samples"]:
    """Returns five harmonics whose loudness and pitch waver.

    `phases` are the tone's, AM's and FM's.
    """
    loudness = 1 + am_depth * np.sin(2 * np.pi * am_hz * t + phases[1])
    angle = 2 * np.pi * pitch_hz * t + phases[0]
    angle += fm_depth_hz / fm_hz * np.sin(2 * np.pi * fm_hz * t + phases[2])
    return loudness * sum(np.sin(n * angle) / n for n in range(1, 6))


def modulated_tones(folder: Path, *, clips: int = 100) -> Path:
    """Writes one-second tones that are plain, or waver in loudness, in pitch, or in both.

    Noise keeps the shallowest modulations from being obvious.
    """
    rng, t, rows = np.random.default_rng(0), np.arange(_TONE_RATE) / _TONE_RATE, []
    for label, am, fm in [("plain", 0, 0), ("am", 1, 0), ("fm", 0, 1), ("both", 1, 1)]:
        (folder / label).mkdir(parents=True)
        for number in range(clips):
            pitch_hz = 200 * 2 ** rng.uniform(0, 2.5)
            wave = tone(
                t,
                pitch_hz,
                am_depth=am * rng.uniform(0.1, 0.7),
                am_hz=rng.uniform(8, 50),
                fm_depth_hz=fm * rng.uniform(0.005, 0.04) * pitch_hz,
                fm_hz=rng.uniform(8, 50),
                phases=tuple(rng.uniform(0, 2 * np.pi, 3)),
            )
            wave += wave.std() * 10 ** (-rng.uniform(10, 30) / 20) * rng.standard_normal(len(t))
            path = f"{label}/{number}.wav"
            soundfile.write(folder / path, 0.9 * wave / np.abs(wave).max(), _TONE_RATE)
            rows.append({"path": path, "label": label, "group": f"{label}-{number}"})
    pd.DataFrame(rows).to_csv(folder / "clips.csv", index=False)
    return folder


SETS: dict[str, Callable[[Path], Path]] = {
    "synthetic-calls": animal_calls,
    "synthetic-amfm": modulated_tones,
}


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
