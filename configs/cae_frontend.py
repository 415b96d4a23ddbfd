"""`scratch`'s network on the magnitudes of a complex autoencoder that each fold trains first.

jaxaudio train DATA --config=cae_frontend --workdir=DIR
"""

from ml_collections import ConfigDict
from ml_collections.config_dict import placeholder

from jaxaudio.configs import scratch


def get_config() -> ConfigDict:
    config = scratch.get_config()
    config.frontend = ConfigDict(dict(name="magnitudes", hop=placeholder(int), bins_per_octave=12))
    config.model.depth = 0  # Neighbouring bases have nothing in common for a kernel to see.
    config.augment.online = "crop,mask_time,mixup"
    config.train.pretrain_epochs = 20
    return config
