"""Linen modules, and their construction from a config."""

import pkgutil
from typing import Any

import flax.linen as nn
from ml_collections import FrozenConfigDict

from jaxaudio.errors import UserError
from jaxaudio.models.convnet import ConvNet
from jaxaudio.models.frontends import Mel, Raw

_BUILT_IN: dict[str, dict[str, type[nn.Module]]] = {
    "frontend": {"raw": Raw, "mel": Mel},
    "model": {"convnet": ConvNet},
}


def frontend(config: FrozenConfigDict) -> nn.Module:
    """The front end that `config.frontend` describes."""
    return _build(config, "frontend", sample_rate=config.data.sample_rate)


def classifier(config: FrozenConfigDict, num_classes: int) -> nn.Module:
    """The network that `config.model` describes."""
    return _build(config, "model", num_classes=num_classes)


def _build(config: FrozenConfigDict, section: str, **given: Any) -> nn.Module:
    """Calls what `name` names, a built-in or `module:attribute`, with the section's other keys."""
    options = config[section].to_dict()
    name, known = options.pop("name"), _BUILT_IN[section]
    try:
        make = known.get(name) or pkgutil.resolve_name(name)
        return make(**given, **options)
    except (ImportError, AttributeError, ValueError, TypeError) as error:
        raise UserError(
            f"Cannot build config.{section}.name={name!r}: {error}. Name {' or '.join(known)}, "
            f"or your own as module:Class, and give config.{section} only the keys that it takes."
        ) from error
