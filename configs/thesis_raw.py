"""The thesis's network on raw waveforms. It sets every key; other recipes state what differs.

jaxaudio train DATA --config=thesis_raw --workdir=DIR
"""

from ml_collections import ConfigDict
from ml_collections.config_dict import placeholder


def get_config() -> ConfigDict:
    config = ConfigDict()
    config.num_seeds = 10
    config.first_seed = 0

    config.data = ConfigDict()
    config.data.clip_seconds = placeholder(float)  # Follows the data unless set.
    config.data.sample_rate = placeholder(int)  # Likewise.
    config.data.channel = placeholder(int)  # If set, the only channel to listen to, from 1.
    config.data.hop_seconds = placeholder(float)  # If set, rows are intervals, to cut into windows.
    config.data.smoothing_seconds = placeholder(tuple)  # Of their scores; validation picks one.
    config.data.by_overlap = placeholder(bool)  # Whether a window has more than its middle's label.
    config.data.cover = placeholder(
        bool
    )  # Whether long clips are used whole, or their loudest part.
    config.data.unlabelled = placeholder(str)  # A folder of more audio to pre-train on.
    config.data.num_folds = 5
    config.data.validation_fraction = 0.0
    config.data.train_fraction = 1.0

    config.augment = ConfigDict()
    config.augment.expand = ""  # Names of augmentations that add copies before training.
    config.augment.online = ""  # Names of those drawn afresh in every step.
    config.augment.probability = 0.5  # That an online one changes a clip.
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

    config.train = ConfigDict()
    config.train.epochs = 50
    config.train.batch_size = 32
    config.train.learning_rate = 1e-3
    config.train.updates = placeholder(int)  # For 300 clips, if epochs are None. 800 unless set.
    config.train.optimizer = placeholder(str)  # adam unless set.
    config.train.decay = placeholder(bool)  # Whether the learning rate warms up and falls to 0.
    config.train.balance = placeholder(float)  # How far rare classes are drawn more often, 0 to 1.
    config.train.label_smoothing = placeholder(float)
    config.train.pretrain_epochs = placeholder(int)  # Without labels, before the others.
    config.train.dtype = placeholder(str)  # float32 unless set. bfloat16 is for accelerators.
    return config


def _augmentation(name: str, *amounts: float, **options: float) -> ConfigDict:
    return ConfigDict(
        dict(function=f"jaxaudio.augment.waveform:{name}", amounts=amounts, **options)
    )
