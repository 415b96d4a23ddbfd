"""The complex autoencoder on constant-Q patches, for align and repeats.

See docs/reference/autoencoder.md.

jaxaudio train AUDIO_FOLDER --config=cae --workdir=DIR
"""

from ml_collections import ConfigDict

from jaxaudio.configs import thesis_raw


def get_config() -> ConfigDict:
    config = thesis_raw.get_config()
    config.num_seeds = 1
    config.frontend = ConfigDict(dict(name="octaves", hop=200, bins_per_octave=12, exponent=0.5))
    config.model = ConfigDict(
        dict(
            name="complex",
            pairs="constant_q",
            size=8,  # Frames of a patch.
            transpose=12,  # Bands.
            shift=0,  # Frames. Alignment must not be blind to time.
            bases=128,
            power=2,
            dropout=0.0,
        )
    )
    config.train.epochs = None  # Enough for 250,000 pairs.
    config.train.batch_size = 128
    config.train.learning_rate = 8e-3
    config.train.decay = True
    return config
