"""The better of the thesis's two networks on validation clips (docs/accuracy.md).

jaxaudio train DATA --workdir=DIR
"""

from ml_collections import ConfigDict

from jaxaudio.configs import thesis_mel


def get_config() -> ConfigDict:
    config = thesis_mel.get_config()
    config.num_seeds = 4  # Enough to see the spread, in minutes on a laptop.
    return config
