"""Linen modules, and their construction from a config."""

import functools
import pkgutil
import re
from collections.abc import Callable
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float
from ml_collections import FrozenConfigDict

from jaxaudio.dsp.spectral import WindowTooLong
from jaxaudio.errors import UserError
from jaxaudio.models.adaptive import Adaptive
from jaxaudio.models.autoencoder import Autoencoder
from jaxaudio.models.compact import CompactNet, Linear
from jaxaudio.models.complex import Magnitudes
from jaxaudio.models.convnet import ConvNet, InputTooSmall
from jaxaudio.models.frontends import ConstantQ, Mel, Pcen, Raw, Stft
from jaxaudio.models.pairs import Octaves
from jaxaudio.models.pretrained import Pretrained
from jaxaudio.models.scattering import GaborScattering, MelScattering
from jaxaudio.models.voice import VoiceMel, VoiceNet
from jaxaudio.models.warped import Taps, Warped

AUTOENCODER = "complex"  # As `config.model.name`, it makes a run a complex autoencoder's.
BUILT_IN: dict[str, dict[str, type[nn.Module]]] = {
    "frontend": {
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
        "pretrained": Pretrained,
    },
    "model": {
        "convnet": ConvNet,
        "voice": VoiceNet,
        "compact": CompactNet,
        "linear": Linear,
        "autoencoder": Autoencoder,
    },
}


class Learned(nn.Module):
    """A front end that has weights, and a classifier, whose weights keep their own names."""

    frontend: nn.Module
    classifier: nn.Module

    def setup(self) -> None:
        nn.share_scope(self, self.classifier)

    def __call__(self, x: Float[Array, "batch samples 1"]) -> Float[Array, "batch classes"]:
        return self.classify(self.features(x))

    def features(self, x: Float[Array, "batch samples 1"]) -> Float[Array, "batch ..."]:
        return self._each(x, "__call__").astype(x.dtype)

    def classify(self, features: Float[Array, "batch ..."]) -> Float[Array, "batch classes"]:
        return self.classifier(features)

    def unlabelled_loss(self, x: Float[Array, "batch samples 1"]) -> Float[Array, " batch"]:
        return self._each(x, "unlabelled_loss")

    @nn.nowrap
    def _each(self, x: Array, method: str) -> Array:
        return nn.vmap(
            lambda frontend, wave: getattr(frontend, method)(wave),
            variable_axes={"params": None},
            split_rngs={"params": False, "dropout": True},
        )(self.frontend, x[..., 0])


def frontend(config: FrozenConfigDict) -> nn.Module:
    """The front end that `config.frontend` describes."""
    return _build(config, "frontend", sample_rate=config.data.sample_rate)


def classifier(config: FrozenConfigDict, num_classes: int) -> nn.Module:
    """The network that `config.model` describes."""
    return _build(config, "model", num_classes=num_classes)


def inspect_frontend(config: FrozenConfigDict, samples: int) -> tuple[tuple[int, ...], bool]:
    """The shape that the front end makes of a clip of `samples` samples, and whether it learns."""
    module, wave = frontend(config), jax.ShapeDtypeStruct((samples,), jnp.float32)
    if isinstance(module, Pretrained):
        return module.shape(samples), False
    try:
        output, variables = jax.eval_shape(module.init_with_output, jax.random.PRNGKey(0), wave)
    except ValueError as error:
        message = f"In config.frontend ({config.frontend.name}), {error}"
        if isinstance(error, WindowTooLong):
            raise InputTooSmall(f"{message} Or raise config.data.clip_seconds.") from error
        raise UserError(message) from error
    return output.shape, "params" in variables


def featurizer(fixed: nn.Module) -> Callable[[Any], Any]:
    """A front end without weights as a function of a batch of waves, jitted if it can be."""
    apply = functools.partial(fixed.apply, {})
    if isinstance(fixed, Pretrained):
        return lambda waves: np.array([*map(apply, waves)])
    return jax.jit(jax.vmap(apply))


def stages(
    config: FrozenConfigDict, samples: int, num_classes: int
) -> tuple[nn.Module, tuple[int, ...], nn.Module]:
    """What is computed once for each clip, the shape of that, and what is trained on it."""
    shape, learns = inspect_frontend(config, samples)
    first, second = frontend(config), classifier(config, num_classes)
    if learns:
        return Raw(config.data.sample_rate), (samples, 1), Learned(first, second)
    return first, shape, second


def _build(config: FrozenConfigDict, section: str, **given: Any) -> nn.Module:
    """Calls what `name` names, a built-in or `module:attribute`, with the section's other keys."""
    options = config[section].to_dict()
    name, known = options.pop("name"), BUILT_IN[section]
    try:
        if name not in known and not re.search(r"[.:]", name):
            raise ValueError("there is none of that name")
        make = known.get(name) or pkgutil.resolve_name(name)
        return make(**given, **options)
    except (ImportError, AttributeError, ValueError, TypeError) as error:
        raise UserError(
            f"Cannot build config.{section}.name={name!r}: {error}. Name {', '.join(known)}, "
            f"or your own as module:Class, and give config.{section} only the keys that it takes."
        ) from error
