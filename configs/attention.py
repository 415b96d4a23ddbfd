"""The thesis's network, with attention over time in place of its last two blocks.

jaxaudio train DATA --config=attention --workdir=DIR
"""

from ml_collections import ConfigDict

from jaxaudio.configs import thesis_raw


def get_config() -> ConfigDict:
    config = thesis_raw.get_config()
    config.model.depth = 5
    config.model.head = "attention"
    return config
