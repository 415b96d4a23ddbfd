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
from jaxtyping import Array, Int, Shaped

from jaxaudio.train import host

_AXIS = "replica"
_REPLICAS_PER_ACCELERATOR = 50  # Ten seeds on five folds.
_CACHED_VALUES = 2**20  # About this many activations stay in a core's share of the cache.
_MOST_PACKED_VALUES = 2**22  # Of one clip.


def use_all_cores() -> None:
    """Makes each usable core a JAX device, unless JAX_NUM_CPU_DEVICES is set.

    Call this before JAX computes anything.
    """
    if jax.config.values["jax_num_cpu_devices"] < 0:
        jax.config.update("jax_num_cpu_devices", joblib.cpu_count())


def on_cpu() -> bool:
    return jax.default_backend() == "cpu"


def capacity() -> int:
    """Returns the most replicas that train at once.

    A core takes one, since more would only share its cache.
    """
    return jax.device_count() * (1 if on_cpu() else _REPLICAS_PER_ACCELERATOR)


def memory() -> int:
    """Returns the bytes that training may use: of the host, or else of each accelerator."""
    # A CPU states no limit, and nor does a GPU whose allocator is cuda_async.
    limit = (jax.devices()[0].memory_stats() or {}).get("bytes_limit")
    return int(0.8 * limit if limit else 0.5 * host.memory_bytes())


def micro_batch(
    batch_size: int, *, activations: int, num_params: int, even: bool = False, pack: int = 1
) -> int:
    """Returns how many clips pass through a network together, if each makes `activations`.

    Args:
        even: Whether clips must stay in pairs.
        pack: The network is much faster on multiples of so many, even if they overflow the cache.
    """
    if not on_cpu():
        return batch_size
    # Each micro-batch also reads and writes a whole gradient, which must not dominate.
    most = max(max(_CACHED_VALUES, 8 * num_params) // activations, 1)
    packs = batch_size >= pack and activations <= _MOST_PACKED_VALUES
    least = math.lcm(pack if packs else 1, 2 if even else 1)
    # Each costs about half a clip more than its size, and the last is padded.
    sizes = range(least, max(min(most, batch_size), least) + 1, least)
    return min(sizes, key=lambda size: math.ceil(batch_size / size) * (size + 0.5))


@jax.tree_util.register_static
@dataclasses.dataclass(frozen=True, eq=False)
class OnHost:
    """An array too large for an accelerator. Indexing it in a program fetches just those rows."""

    array: np.ndarray

    def __getitem__(self, rows: Int[Array, " n"]) -> Shaped[Array, "n ..."]:
        like = jax.ShapeDtypeStruct((len(rows), *self.array.shape[1:]), self.array.dtype)
        return jax.pure_callback(
            lambda rows: self.array[np.asarray(rows)], like, rows, vmap_method="expand_dims"
        )


@dataclasses.dataclass(frozen=True)
class Cohort:
    """Room for `size` replicas at once, split evenly over the devices of `mesh`."""

    mesh: Mesh
    size: int

    @classmethod
    def of(cls, size: int) -> "Cohort":
        """Returns the smallest cohort that holds `size` replicas."""
        devices = jax.devices()[:size]
        return cls(Mesh(np.array(devices), (_AXIS,)), math.ceil(size / len(devices)) * len(devices))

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
