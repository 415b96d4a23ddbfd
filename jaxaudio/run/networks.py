"""Builds the front end and the model that a config describes, and looks into them."""

import functools
import inspect
from collections.abc import Callable
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from flax.errors import ModifyScopeVariableError
from ml_collections import FrozenConfigDict

from jaxaudio import frontends, models
from jaxaudio.dsp.spectral import WindowTooLong
from jaxaudio.errors import UserError
from jaxaudio.frontends.basic import Raw
from jaxaudio.frontends.ear import Ear
from jaxaudio.frontends.pretrained import Pretrained
from jaxaudio.models.convnet import InputTooSmall
from jaxaudio.models.learned import Learned
from jaxaudio.run import names

AUTOENCODER = "complex"  # As `config.model.name`, it makes a run a complex autoencoder's.
BUILT_IN = {"frontend": frontends.BY_NAME, "model": models.BY_NAME}
# The arguments by which Flax models are told that they are training, and the value that says so.
_MODES = {"train": True, "training": True, "is_training": True, "deterministic": False}


class Size(NamedTuple):
    """What a network is made of.

    Attributes:
        activations: How many values one example makes in its modules.
        has_state: Whether it has variables besides its weights, such as batch statistics.
        last_layer: The path of the last module to be called that has a kernel.
    """

    weights: int
    activations: int
    has_state: bool
    last_layer: tuple[str, ...]


def frontend(config: FrozenConfigDict) -> nn.Module:
    """Returns the front end that `config.frontend` describes."""
    return _build(config, "frontend", sample_rate=config.data.sample_rate)


def classifier(config: FrozenConfigDict, num_classes: int) -> nn.Module:
    """Returns the network that `config.model` describes."""
    return _build(config, "model", num_classes=num_classes)


def joined_ear(config: FrozenConfigDict) -> Ear | None:
    """Returns the ear that `config.ear` joins to the network. It hears the front end's band."""
    if not config.ear.file:
        return None
    keys = ("low_hz", "high_hz") if config.frontend.name in BUILT_IN["frontend"] else ()
    band = {key: config.frontend[key] for key in keys if config.frontend.get(key)}
    return Ear(config.data.sample_rate, config.ear.hop, file=config.ear.file, **band)


def ear_files(config: FrozenConfigDict) -> dict[str, str]:
    """Returns the weights of each ear that a config uses, by dotted key."""
    own = config.frontend.get("file", Ear.file) if config.frontend.name == "ear" else ""
    named = {"frontend.file": own, "ear.file": config.ear.file, "detector.ear": config.detector.ear}
    return {key: file for key, file in named.items() if file}


def inspect_frontend(config: FrozenConfigDict, samples: int) -> tuple[tuple[int, ...], bool]:
    """Returns the shape that the front end makes of so many samples, and whether it learns."""
    module = frontend(config)
    if isinstance(module, Pretrained):
        return module.shape(samples), False
    output, variables = shape_of(module, samples, f"frontend ({config.frontend.name})")
    if variables.keys() - {"params"}:
        raise UserError(
            "A front end sees one clip, so it can keep no statistics. Put them in the model."
        )
    return output.shape, "params" in variables


def shape_of(module: nn.Module, samples: int, section: str) -> tuple[Any, Any]:
    """Returns the shapes of a front end's output and variables, or says what to change."""
    wave = jax.ShapeDtypeStruct((samples,), jnp.float32)
    try:
        return jax.eval_shape(module.init_with_output, jax.random.PRNGKey(0), wave)
    except UserError:
        raise
    except ValueError as error:
        message = f"In config.{section}, {error}"
        if isinstance(error, WindowTooLong):
            raise InputTooSmall(f"{message} Or raise config.data.clip_seconds.") from error
        raise UserError(message) from error


def featurizer(fixed: nn.Module) -> Callable[[Any], Any]:
    """Returns a front end without weights as a function of many waves, jitted if it can be."""
    if isinstance(fixed, Pretrained):
        return lambda waves: np.array([fixed.apply({}, wave) for wave in waves])
    # As constants of the program, the ear's weights would take seconds to compile.
    variables = fixed.frozen() if isinstance(fixed, Ear) else {}
    return functools.partial(jax.jit(jax.vmap(fixed.apply, (None, 0))), variables)


def stages(
    config: FrozenConfigDict, samples: int, num_classes: int
) -> tuple[nn.Module, tuple[int, ...], nn.Module]:
    """Returns what is computed once for each clip, the shape of that, and what is trained on it."""
    shape, learns = inspect_frontend(config, samples)
    first, second = frontend(config), classifier(config, num_classes)
    if learns:
        return Raw(config.data.sample_rate), (samples, 1), Learned(first, second)
    return first, shape, second


def measure(model: nn.Module, example_shape: tuple[int, ...]) -> Size:
    with_kernels: list[tuple[str, ...]] = [()]

    def note(method: Any, args: Any, kwargs: Any, context: Any) -> Any:
        output = method(*args, **kwargs)
        if context.module.has_variable("params", "kernel"):
            with_kernels.append(context.module.path)
        return output

    batch = jax.ShapeDtypeStruct((1, *example_shape), jnp.float32)
    init = functools.partial(model.init, mutable=True, capture_intermediates=True)
    with nn.intercept_methods(note):
        variables = jax.eval_shape(init, jax.random.PRNGKey(0), batch)
    made = [batch, variables.pop("intermediates")]
    weights, values = (sum(leaf.size for leaf in jax.tree.leaves(t)) for t in (variables, made))
    if has_state := bool(variables.keys() - {"params"}):
        _check_can_predict(model, variables, batch)
    return Size(weights, values, has_state, with_kernels[-1])


def long_enough(config: FrozenConfigDict, samples: int) -> int:
    """Returns `samples`, doubled if need be until the network can take a clip of that length."""
    for doublings in range(12):
        try:
            _, shape, model = stages(config, samples << doublings, 2)
            measure(model, shape)
        except InputTooSmall:
            continue
        return samples << doublings
    return samples  # Length is not what it lacks, and building the lesson will say what is.


def _check_can_predict(model: nn.Module, variables: Any, batch: Any) -> None:
    try:
        jax.eval_shape(model.apply, variables, batch)
    except ModifyScopeVariableError as error:
        raise UserError(
            "The model updates its statistics even when it predicts. Give its __call__ an argument "
            "train, and BatchNorm use_running_average=not train."
        ) from error


def _build(config: FrozenConfigDict, section: str, **given: Any) -> nn.Module:
    """Calls what the section's `name` names, with its other keys."""
    options = config[section].to_dict()
    name = options.pop("name")
    make = BUILT_IN[section].get(name) or _told_its_mode(names.resolve(name, f"{section}.name"))
    try:
        return make(**given, **names.resolve_options(options, section))
    except (ValueError, TypeError) as error:
        raise UserError(
            f"Cannot build config.{section}.name={name!r}: {error}. Give config.{section} only the "
            "keys that it takes."
        ) from error


def _told_its_mode(make: Any) -> Any:
    """Returns a class whose `__call__` takes an argument such as `train` as one that sets it."""
    if not (isinstance(make, type) and issubclass(make, nn.Module)):
        return make
    taken = _MODES.keys() & inspect.signature(make.__call__).parameters
    if not taken:
        return make

    def __call__(self: nn.Module, x: Any) -> Any:
        is_training = self.has_rng("dropout")
        return make.__call__(self, x, **{name: is_training == _MODES[name] for name in taken})

    return type(make.__name__, (make,), {"__call__": __call__})
