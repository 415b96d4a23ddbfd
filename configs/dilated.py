"""The thesis's network, with dilated convolutions in place of its last two blocks.

jaxaudio train DATA --config=dilated --workdir=DIR
"""

from ml_collections import ConfigDict

from jaxaudio.configs import thesis_raw


def get_config() -> ConfigDict:
    config = thesis_raw.get_config()
    config.model.depth = 5
    config.model.dilated = 4  # Together they see 31 steps, or about 32,000 samples.
    config.model.head = "mean_max"
    return config
