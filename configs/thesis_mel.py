"""The thesis's network in two dimensions, on mel spectrograms.

jaxaudio train DATA --config=thesis_mel --workdir=DIR
"""

from ml_collections import ConfigDict

from jaxaudio.configs import thesis_raw


def get_config() -> ConfigDict:
    config = thesis_raw.get_config()
    config.frontend.name = "mel"
    config.frontend.n_fft = 2048
    config.frontend.hop = 256
    config.frontend.bands = 256
    config.frontend.standardize = True
    config.model.depth = 5
    config.model.pool = 2
    return config
