"""The best network that we found to train from nothing on a few hundred clips.

See docs/findings/accuracy.md.

jaxaudio train DATA --config=scratch --workdir=DIR
"""

from ml_collections import ConfigDict
from ml_collections.config_dict import placeholder

from jaxaudio.augment import catalogue
from jaxaudio.configs import thesis_raw


def get_config() -> ConfigDict:
    config = thesis_raw.get_config()
    config.num_seeds = 3  # Enough to see the spread, in minutes on a laptop.
    config.data.cover = True
    config.data.by_overlap = True

    config.frontend = ConfigDict(dict(name="warped", hop=placeholder(int)))  # Follows the data.
    config.model = ConfigDict(dict(name="compact", depth=3, pool=2))
    config.augment.online = "crop,shift_bands,equalize,floor,mask_time,mask_bands,mixup"
    for name in config.augment.online.split(","):
        config.augment[name] = ConfigDict(catalogue.SECTIONS[name])

    config.train.epochs = None  # Follows the number of clips.
    config.train.optimizer = "muon"
    config.train.learning_rate = 0.02
    config.train.decay = True
    config.train.balance = 0.5
    config.train.label_smoothing = 0.05
    return config
