"""The best recipe that we found: `scratch`'s network, the built-in ear, and a detector.

jaxaudio train DATA --workdir=DIR
"""

from ml_collections import ConfigDict

from jaxaudio.configs import scratch


def get_config() -> ConfigDict:
    config = scratch.get_config()
    config.ear.file = "ear2"
    config.detector.ear = "ear2"
    return config
