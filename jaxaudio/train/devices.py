"""Runs a function of one replica on many, side by side, over all devices."""

import dataclasses
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import jax
import joblib
import numpy as np
from jax.sharding import Mesh, NamedSharding
from jax.sharding import PartitionSpec as P

_AXIS = "replica"
_REPLICAS_PER_ACCELERATOR = 8
_CACHED_VALUES = 2**17  # Inputs of about this many values keep every layer in a core's cache.


def use_all_cores() -> None:
    """Makes each usable core a JAX device, unless JAX_NUM_CPU_DEVICES is set.

    Call this before JAX computes anything.
    """
    if jax.config.values["jax_num_cpu_devices"] < 0:
        jax.config.update("jax_num_cpu_devices", joblib.cpu_count())


def capacity() -> int:
    """How many replicas train at once. A core takes one: more would only share its cache."""
    return jax.device_count() * (1 if jax.default_backend() == "cpu" else _REPLICAS_PER_ACCELERATOR)


def micro_batch(batch_size: int, *, example_size: int, num_params: int) -> int:
    """How many clips should pass through the network together on this kind of device."""
    if jax.default_backend() != "cpu":
        return batch_size
    # Each micro-batch also reads and writes a whole gradient, which must not dominate.
    most = max(max(_CACHED_VALUES, num_params) // example_size, 1)
    return math.ceil(batch_size / math.ceil(batch_size / most))


def shareable(shape: tuple[int, ...]) -> np.ndarray:
    """An empty float32 array, aligned so that all CPU devices can use it without a copy."""
    size = 4 * math.prod(shape)
    memory = np.empty(size + 64, np.uint8)
    start = -memory.ctypes.data % 64
    return memory[start : start + size].view(np.float32).reshape(shape)


@dataclasses.dataclass(frozen=True)
class Wave:
    """Room for `size` replicas at once, split evenly over the devices of `mesh`."""

    mesh: Mesh
    size: int

    @classmethod
    def for_replicas(cls, count: int) -> "Wave":
        """The smallest wave that gets through `count` replicas in the fewest turns."""
        devices = jax.devices()[:count]
        waves = math.ceil(count / capacity())
        width = math.ceil(count / (waves * len(devices)))
        return cls(Mesh(np.array(devices), (_AXIS,)), width * len(devices))

    def map(self, function: Callable[..., Any]) -> Any:
        """Jits `function` over a leading replica axis of all but its last, shared, argument."""

        def mapped(*args: Any) -> Any:
            own = len(args) - 1
            return jax.shard_map(
                jax.vmap(function, in_axes=(0,) * own + (None,)),
                mesh=self.mesh,
                in_specs=(P(_AXIS),) * own + (P(),),
                out_specs=P(_AXIS),
                check_vma=False,  # Replicas never communicate, so there is nothing to check.
            )(*args)

        return jax.jit(mapped)

    def stack(self, trees: Sequence[Any]) -> Any:
        """Puts one tree per replica on the devices. The last one fills any spare room."""
        trees = [*trees, *[trees[-1]] * (self.size - len(trees))]
        stacked = jax.tree.map(lambda *leaves: np.stack(leaves), *trees)
        return jax.device_put(stacked, NamedSharding(self.mesh, P(_AXIS)))

    def unstack(self, stacked: Any) -> list[Any]:
        """Brings one tree per replica back to the host."""
        stacked = jax.device_get(stacked)
        return [jax.tree.map(operator.itemgetter((i, ...)), stacked) for i in range(self.size)]

    def share(self, tree: Any) -> Any:
        """Gives every device the whole of `tree`."""
        return jax.device_put(tree, NamedSharding(self.mesh, P()))
