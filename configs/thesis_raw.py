"""The thesis's network on raw waveforms. Other recipes start from it, and state what differs.

jaxaudio train DATA --config=thesis_raw --workdir=DIR
"""

from ml_collections import ConfigDict
from ml_collections.config_dict import placeholder

from jaxaudio.run import schema


def get_config() -> ConfigDict:
    config = schema.defaults()
    config.train.epochs = 50

    config.augment.time = _augmentation("time", 2 / 3, 3 / 2)
    config.augment.pitch = _augmentation("pitch", -2.0, -1.0, 1.0, 2.0)
    # The thesis does not state its noise's unit. This is one step of 16-bit audio.
    config.augment.uniform = _augmentation("uniform", 1.0, unit=2**-15)
    config.augment.gaussian = _augmentation("gaussian", 1.0, 2.0, unit=2**-15)
    config.augment.snr = _augmentation("snr", 10.0, 30.0)

    config.frontend = ConfigDict()
    config.frontend.name = "raw"

    config.model = ConfigDict()
    config.model.name = "convnet"
    config.model.depth = 7
    config.model.pool = 4
    config.model.unpooled = placeholder(int)  # As few as the clip length allows, unless set.
    config.model.filters = placeholder(tuple)  # 10, 20, 30, ... unless set.
    config.model.strided = False
    return config


def _augmentation(name: str, *amounts: float, **options: float) -> ConfigDict:
    return ConfigDict(
        dict(function=f"jaxaudio.augment.waveform:{name}", amounts=amounts, **options)
    )
