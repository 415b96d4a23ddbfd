"""The best recipe that we found for waveforms: `default`, with a first layer that is learned.

jaxaudio train DATA --config=raw --workdir=DIR
"""

from ml_collections import ConfigDict

from jaxaudio.configs import default


def get_config() -> ConfigDict:
    config = default.get_config()
    config.frontend.name = "taps"
    config.augment.online = f"excerpt,{config.augment.online}"  # Or it would filter whole clips.
    config.train.updates = 400  # Each takes twice as long as one of `default`.
    return config
