"""The thesis's network on raw waveforms. It sets every key; other recipes state what differs.

jaxaudio train DATA --config=thesis_raw --workdir=DIR
"""

from ml_collections import ConfigDict
from ml_collections.config_dict import placeholder


def get_config() -> ConfigDict:
    config = ConfigDict()
    config.num_seeds = 10

    config.data = ConfigDict()
    config.data.clip_seconds = placeholder(float)  # Follows the data unless set.
    config.data.sample_rate = placeholder(int)  # Likewise.
    config.data.num_folds = 5
    config.data.validation_fraction = 0.0

    config.frontend = ConfigDict()
    config.frontend.name = "raw"

    config.model = ConfigDict()
    config.model.name = "convnet"
    config.model.depth = 7
    config.model.pool = 4
    config.model.unpooled = placeholder(int)  # As few as the clip length allows, unless set.

    config.train = ConfigDict()
    config.train.epochs = 50
    config.train.batch_size = 32
    config.train.learning_rate = 1e-3
    return config
