"""The thesis's network, with normalisation and a residual convolution after each block.

jaxaudio train DATA --config=residual --workdir=DIR
"""

from ml_collections import ConfigDict

from jaxaudio.configs import thesis_raw


def get_config() -> ConfigDict:
    config = thesis_raw.get_config()
    config.model.norm = True
    config.model.residual = True
    return config
