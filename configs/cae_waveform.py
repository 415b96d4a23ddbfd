"""The complex autoencoder on shifted waveforms, where it finds a Fourier basis.

jaxaudio train AUDIO_FOLDER --config=cae_waveform --workdir=DIR
"""

from ml_collections import ConfigDict

from jaxaudio.configs import cae


def get_config() -> ConfigDict:
    config = cae.get_config()
    config.frontend = ConfigDict(dict(name="raw"))
    config.model.update(pairs="waveform", size=512, transpose=0, shift=64, bases=128)
    config.train.learning_rate = 3e-3
    return config
