"""From a config to a complex autoencoder."""

from collections.abc import Callable

from ml_collections import FrozenConfigDict

from jaxaudio.errors import UserError
from jaxaudio.frontends.octaves import Octaves
from jaxaudio.models import complex as cae
from jaxaudio.models import pairs
from jaxaudio.run import networks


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


def frontend(config: FrozenConfigDict) -> Octaves:
    if not isinstance(made := networks.frontend(config), Octaves):
        raise UserError("Constant-Q patches need config.frontend.name=octaves. Use --config=cae.")
    return made
