"""`pretrained`, on your own copy of BirdNET 2.4, which is not for commercial use.

jaxaudio train DATA --config=birdnet --config.frontend.file=MODEL.tflite --workdir=DIR
"""

from ml_collections import ConfigDict

from jaxaudio.configs import pretrained


def get_config() -> ConfigDict:
    config = pretrained.get_config()
    config.frontend.update(file="", rate=48_000, seconds=3.0, output="model/GLOBAL_AVG_POOL/Mean")
    del config.frontend.peak  # BirdNET scales its input itself.
    return config
