"""The thesis's network, first trained to reconstruct audio, and then on the labels.

jaxaudio train DATA --config=autoencoder --workdir=DIR
"""

from ml_collections import ConfigDict

from jaxaudio.configs import thesis_raw


def get_config() -> ConfigDict:
    config = thesis_raw.get_config()
    config.model.name = "autoencoder"
    config.model.depth = 5
    config.model.head = "mean_max"
    config.train.pretrain_epochs = 20
    return config
