"""From a config to a complex autoencoder."""

from collections.abc import Callable

from ml_collections import FrozenConfigDict

from jaxaudio import models
from jaxaudio.errors import UserError
from jaxaudio.models import complex as cae
from jaxaudio.models import pairs


def build(config: FrozenConfigDict) -> cae.ComplexAutoencoder:
    own = config.model
    kinds: dict[str, Callable[[], pairs.Pairs]] = {
        "constant_q": lambda: pairs.ConstantQPairs(
            frontend(config).bands, own.size, own.transpose, own.shift
        ),
        "waveform": lambda: pairs.WaveformPairs(own.size, own.shift),
        "image": lambda: pairs.ImagePairs((own.size, own.size)),
    }
    if own.pairs not in kinds:
        raise UserError(f"config.model.pairs is {own.pairs!r}. Use {', '.join(kinds)}.")
    return cae.ComplexAutoencoder(kinds[own.pairs](), own.bases, own.power, own.dropout)


def frontend(config: FrozenConfigDict) -> pairs.Octaves:
    if not isinstance(made := models.frontend(config), pairs.Octaves):
        raise UserError("Constant-Q patches need config.frontend.name=octaves. Use --config=cae.")
    return made
