"""Models: Linen modules from a batch of what a front end made to each class's logit."""

import flax.linen as nn

from jaxaudio.models.autoencoder import Autoencoder
from jaxaudio.models.compact import CompactNet, Linear
from jaxaudio.models.convnet import ConvNet
from jaxaudio.models.voice import VoiceNet

BY_NAME: dict[str, type[nn.Module]] = {
    "convnet": ConvNet,
    "voice": VoiceNet,
    "compact": CompactNet,
    "linear": Linear,
    "autoencoder": Autoencoder,
}
