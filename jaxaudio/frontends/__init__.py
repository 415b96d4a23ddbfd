"""Front ends: Linen modules from one clip's samples to the array that a model sees."""

import flax.linen as nn

from jaxaudio.frontends.adaptive import Adaptive
from jaxaudio.frontends.basic import ConstantQ, Mel, Pcen, Raw, Stft
from jaxaudio.frontends.ear import Ear
from jaxaudio.frontends.octaves import Magnitudes, Octaves
from jaxaudio.frontends.pretrained import Pretrained
from jaxaudio.frontends.scattering import GaborScattering, MelScattering
from jaxaudio.frontends.voice import VoiceMel
from jaxaudio.frontends.warped import Taps, Warped

BY_NAME: dict[str, type[nn.Module]] = {
    "raw": Raw,
    "stft": Stft,
    "mel": Mel,
    "pcen": Pcen,
    "cqt": ConstantQ,
    "adaptive": Adaptive,
    "gabor_scattering": GaborScattering,
    "mel_scattering": MelScattering,
    "voice_mel": VoiceMel,
    "warped": Warped,
    "taps": Taps,
    "octaves": Octaves,
    "magnitudes": Magnitudes,
    "ear": Ear,
    "pretrained": Pretrained,
}
