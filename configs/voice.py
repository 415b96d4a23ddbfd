"""Singing-voice detection after Schlüter and Grill (2015), from a table of labelled intervals.

jaxaudio train voice.csv --config=voice --config.model.size=small-two --workdir=DIR
"""

from ml_collections import ConfigDict

from jaxaudio.configs import thesis_raw


def get_config() -> ConfigDict:
    config = thesis_raw.get_config()
    config.num_seeds = 2
    config.data.sample_rate = 22_050
    config.data.clip_seconds = (114 * 315 + 1024) / 22_050  # 115 frames.
    config.data.hop_seconds = 0.25
    config.data.smoothing_seconds = (0.8, 0.0, 1.6)
    config.data.validation_fraction = 0.2
    config.frontend = ConfigDict(
        dict(name="voice_mel", n_fft=1024, hop=315, bands=80, low_hz=27.5, high_hz=8000.0)
    )
    config.model = ConfigDict(dict(name="voice", size="small-two"))
    config.train.epochs = 5
    return config
