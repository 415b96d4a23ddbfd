"""Small tables of detections, with their recordings."""

import numpy as np
import soundfile

RATE = 8000
HEADER = "path,start_s,end_s,label,score"


def record(path, seconds=10, rate=RATE, tones=()):
    """Writes noise, with a tone for each start, end and frequency."""
    rng, t = np.random.default_rng([*path.name.encode(), len(str(path))]), np.arange(seconds * rate)
    wave = 0.01 * rng.standard_normal(len(t))
    for start, end, hz in tones:
        wave += 0.3 * np.sin(2 * np.pi * hz * t / rate) * (start * rate <= t) * (t < end * rate)
    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, wave, rate)
    return path


def table(path, rows, header=HEADER):
    path.write_text("\n".join([header, *(",".join(map(str, row)) for row in rows)]) + "\n", "utf-8")
    return path


def season(folder, labels=("owl",)):
    """Two sites on two days. Of each recording's twelve rows, every second is a tone at 1 kHz."""
    rng, rows = np.random.default_rng(0), []
    for site in ("north", "south"):
        for day in (1, 2):
            name = f"cards/{site}/2024050{day}_213000.wav"
            record(folder / name, 24, tones=[(at + 1, at + 1.5, 1000) for at in range(0, 24, 4)])
            for turn in range(12):
                label, start = labels[turn // 2 % len(labels)], 2 * turn + (turn % 2 == 0)
                rows.append((name, start, start + 0.5, label, round(rng.uniform(0.3, 1), 4)))
    return table(folder / "found.csv", rows)
