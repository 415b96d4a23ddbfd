"""The complex autoencoder on rotated images.

jaxaudio train digits --config=cae_images --workdir=DIR
"""

from ml_collections import ConfigDict

from jaxaudio.configs import cae


def get_config() -> ConfigDict:
    config = cae.get_config()
    config.num_seeds = 4
    config.frontend = ConfigDict(dict(name="raw"))
    config.model.update(pairs="image", size=16, transpose=0, bases=256, dropout=0.5)
    config.train.learning_rate = 3e-3
    return config
