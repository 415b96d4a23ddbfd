"""A linear model on the built-in ear: an answer in seconds, from few clips (docs/reference/ear.md).

jaxaudio train DATA --config=quick --workdir=DIR
"""

from ml_collections import ConfigDict
from ml_collections.config_dict import placeholder

from jaxaudio.configs import scratch


def get_config() -> ConfigDict:
    config = scratch.get_config()
    config.num_seeds = 1  # Nothing in it is random.
    config.frontend = ConfigDict(dict(name="ear", file="ear2", hop=placeholder(int)))
    config.model = ConfigDict(dict(name="linear"))
    config.augment.online = ""
    config.train.optimizer = "exact"
    return config
