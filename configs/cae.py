"""The complex autoencoder on constant-Q patches, for align and repeats (docs/autoencoder.md).

jaxaudio train AUDIO_FOLDER --config=cae --workdir=DIR
"""

from ml_collections import ConfigDict

from jaxaudio.configs import thesis_raw


def get_config() -> ConfigDict:
    config = thesis_raw.get_config()
    config.num_seeds = 1
    config.frontend = ConfigDict(dict(name="octaves", hop=200, exponent=0.5))
    config.model = ConfigDict(
        dict(
            name="complex",
            pairs="constant_q",
            size=16,  # Frames of a patch.
            transpose=24,  # Bands.
            shift=0,  # Frames. Alignment must not be blind to time.
            bases=256,
            power=2,
            dropout=0.0,
        )
    )
    config.train.epochs = 40
    config.train.batch_size = 128
    config.train.learning_rate = 3e-3
    config.train.decay = True
    return config
