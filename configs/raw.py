"""The best recipe that we found for waveforms: `scratch`, with a first layer that is learned.

jaxaudio train DATA --config=raw --workdir=DIR
"""

from ml_collections import ConfigDict

from jaxaudio.configs import scratch


def get_config() -> ConfigDict:
    config = scratch.get_config()
    config.frontend.name = "taps"
    config.augment.online = f"excerpt,{config.augment.online}"  # Or it would filter whole clips.
    config.train.updates = 400  # Each takes twice as long as one of `scratch`.
    return config
