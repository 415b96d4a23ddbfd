"""Follows clips through a front end and a network, keeping a short vector at each stage."""

from collections.abc import Callable, Iterable
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jaxaudio import parallel
from jaxaudio.augment.waveform import Wave
from jaxaudio.frontends.basic import Raw

INPUT, FRONT_END, OUTPUT = "input", "front end", "output"
_SKETCH = 4096

Stages = dict[str, Float[np.ndarray, "clips _"]]


def sketch(x: Float[Array, "..."]) -> Float[Array, " kept"]:
    """Returns a count sketch: at most 4,096 values whose distances are those of `x` to about 1%."""
    if x.size <= _SKETCH:
        return x.ravel()
    bits = jax.random.bits(jax.random.PRNGKey(0), (x.size,))
    signed = jnp.where(bits // _SKETCH % 2, x.ravel(), -x.ravel())
    return jax.ops.segment_sum(signed, (bits % _SKETCH).astype(int), _SKETCH)


def tracer(
    frontend: nn.Module, classifier: nn.Module | None = None, variables: Any = None
) -> Callable[[Iterable[Any]], Stages]:
    """Returns a function from waves to their sketches at the input, the front end and each layer.

    Without `variables`, a front end that learns is as it would start.
    """
    names: list[str] = []  # In the order of the calls, which a jitted dictionary would lose.

    @jax.jit
    def follow(variables: Any, wave: Wave) -> list[Array]:
        params = variables.get("params", {})
        own = {"params": params["frontend"]} if "frontend" in params else None
        x = jnp.asarray(frontend.apply(own or frontend.init(jax.random.PRNGKey(0), wave), wave))
        found = {INPUT: wave} | ({} if type(frontend) is Raw else {FRONT_END: x})

        def keep(method: Any, args: Any, kwargs: Any, context: Any) -> Any:
            output, module = method(*args, **kwargs), context.module
            layer = len(module.path) == 1 and context.method_name == "__call__"
            if layer and isinstance(output, jax.Array) and not isinstance(module, nn.Dropout):
                found[module.name] = output
            return output

        if classifier is not None:
            with nn.intercept_methods(keep):
                logits = jnp.asarray(classifier.apply(variables, x[None]))
            found = {name: value for name, value in found.items() if value is not logits}
            found[OUTPUT] = logits
        names[:] = found
        return [*map(sketch, found.values())]

    def trace(waves: Iterable[Any]) -> Stages:
        rows = [*parallel.each(lambda wave: jax.device_get(follow(variables or {}, wave)), waves)]
        return dict(zip(names, map(np.stack, zip(*rows, strict=True)), strict=True))

    return trace
