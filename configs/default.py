"""The best recipe that we found: `scratch`'s network, joined with the built-in ear (docs/ear.md).

jaxaudio train DATA --workdir=DIR
"""

from ml_collections import ConfigDict

from jaxaudio.configs import scratch


def get_config() -> ConfigDict:
    config = scratch.get_config()
    config.ear.file = "ear1"
    return config
