"""Singing-voice detection after Schlüter and Grill (2015), from a table of labelled intervals.

jaxaudio train voice.csv --config=voice --config.model.size=small-two --workdir=DIR
"""

from ml_collections import ConfigDict

from jaxaudio.augment import catalogue
from jaxaudio.configs import thesis_raw


def get_config() -> ConfigDict:
    config = thesis_raw.get_config()
    config.num_seeds = 2
    config.data.sample_rate = 22_050
    config.data.clip_seconds = (114 * 315 + 1024) / 22_050  # 115 frames.
    config.data.hop_seconds = 0.25
    config.data.smoothing_seconds = (0.8, 0.0, 1.6)
    config.frontend = ConfigDict(
        dict(name="voice_mel", n_fft=1024, hop=315, bands=80, low_hz=27.5, high_hz=8000.0)
    )
    config.model = ConfigDict(dict(name="voice", size="small-two"))
    config.augment.online = "stretch,scale_mels,bump"
    for name in config.augment.online.split(","):
        config.augment[name] = ConfigDict(catalogue.SECTIONS[name])
    config.train.optimizer = "nesterov"
    config.train.learning_rate = 0.01
    config.train.label_smoothing = 0.04  # Targets of 0.02 and 0.98.
    config.train.epochs = 80
    return config
