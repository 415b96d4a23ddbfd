"""The thesis's network, with a GRU in place of its last two blocks.

jaxaudio train DATA --config=recurrent --workdir=DIR
"""

from ml_collections import ConfigDict

from jaxaudio.configs import thesis_raw


def get_config() -> ConfigDict:
    config = thesis_raw.get_config()
    config.model.depth = 5
    config.model.head = "recurrent"
    return config
