"""Logistic regression on a frozen network's embeddings; by default Perch 2.

See docs/reference/pretrained.md.

jaxaudio train DATA --config=pretrained --workdir=DIR
"""

from ml_collections import ConfigDict

from jaxaudio.configs import scratch


def get_config() -> ConfigDict:
    config = scratch.get_config()
    config.frontend = ConfigDict(
        dict(
            name="pretrained",
            file="hf://justinchuby/Perch-onnx/perch_v2.onnx",
            rate=32_000,
            seconds=5.0,
            output="embedding",
            peak=0.25,  # As Perch's makers scale each window.
        )
    )
    config.model = ConfigDict(dict(name="linear"))
    config.augment.online = ""
    config.train.optimizer = "adam"
    config.train.learning_rate = 1e-3
    return config
