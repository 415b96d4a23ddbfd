"""Is raw audio or a mel spectrogram the better input? (thesis figures 4.10 and 4.13, table 4.4)

jaxaudio study raw_vs_mel DATA --workdir=DIR
"""

from jaxaudio.augment import waveform
from jaxaudio.experiments import pool_size
from jaxaudio.studies import Cell, Claim, Figure, Setting, Study


def mel(setting: Setting) -> list[Cell]:
    # The thesis's 2048, 256 and 256 at its 32 and 48 kHz, and in proportion at other rates.
    n_fft = waveform.window(setting.config.data.sample_rate)
    hop, bands = n_fft // 8, min(n_fft // 8, 256)
    frontend = {"name": "mel", "n_fft": n_fft, "hop": hop, "bands": bands, "standardize": True}
    size, cells = min(1 + setting.samples // hop, bands), []
    for pool in (2, 4):
        arm, changes = f"Mel {pool}x{pool}", {"frontend": frontend, "model.pool": pool}
        cells += setting.sweep(arm, changes, size=size, network=arm)
    return cells


def get_study(setting: Setting) -> Study:
    cells = pool_size.sweep(setting, "Raw, pool 4", 4, network="Raw, pool 4") + mel(setting)
    for pool in (4, 8, 16):
        cells += pool_size.sweep(setting, "Raw, best pool", pool, network=f"Raw, pool {pool}")
    figures = [
        Figure("lines", "Accuracy by depth", "model.depth", by="network"),
        Figure("lines", "Time by depth", "model.depth", "train_seconds", by="network"),
    ]
    claims = [Claim("Mel beats raw audio at its best pool", "Mel 2x2", "Raw, best pool")]
    return Study(
        "Is raw audio or a mel spectrogram the better input?", cells, figures, claims=claims
    )
