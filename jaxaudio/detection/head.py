"""The part of a detector that learns: from the ear's steps to each class's calls."""

import functools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from jaxaudio.detection.hearing import PLACES_PER_STEP
from jaxaudio.models.blocks import he_uniform
from jaxaudio.models.ear import with_neighbours
from jaxaudio.train import loop, sampling
from jaxaudio.train.trainer import PADDING, Outcome, Replica, Sampler, Trainer

# Times are in places, and the band is in shares of the bands, or NaN. A call that is not `sure`
# may be there, so nothing is taught of its class. `ANY` stands for every class.
CALL = np.dtype(
    [("start", "f4"), ("stop", "f4"), ("label", "i4"), ("low", "f4"), ("high", "f4"), ("sure", "?")]
)
ANY = -1
MOST_CALLS = 96  # Of a scene.
_WIDTH = 96
_DILATIONS = (1, 2)
_DROPOUT = 0.2
_RIM = 0.25  # Of a call, at each end, is not its core. That keeps calls that touch apart.
_WIDEST_RIM = 4  # Places.
_BAND_WEIGHT = 2.0
_BATCH = 8
_LEARNING_RATE = 4e-3
_WEIGHT_DECAY = 0.05


class Said(NamedTuple):
    """Log-odds that a place is in a call of a class, and in the core of one; and its band."""

    present: Float[Array, "*batch places classes"]
    core: Float[Array, "*batch places classes"]
    low: Float[Array, "*batch places classes"]
    high: Float[Array, "*batch places classes"]


class Lessons(NamedTuple):
    """Heard scenes, with each field of their `CALL`s. The rest of a scene's rows have no length."""

    features: Float[Array | np.ndarray, "scenes steps features"]
    calls: dict[str, Any]


def _lecun_uniform(key: PRNGKeyArray, shape: Sequence[int], dtype: Any = jnp.float32) -> Array:
    """It has the spread of Flax's own default, and compiles in a fraction of the time."""
    return he_uniform(key, shape, dtype) / math.sqrt(2)


def _product(x: Array, kernel: Array, *_: Any, **__: Any) -> Array:
    return _matmul(x.reshape(-1, len(kernel)), kernel).reshape(*x.shape[:-1], -1)


@jax.custom_vjp
def _matmul(x: Float[Array, "n inputs"], w: Float[Array, "inputs outputs"]) -> Array:
    """Returns `x @ w`. On a CPU, its gradient takes half the time of that of the operator."""
    return x @ w


def _matmul_backward(given: tuple[Array, Array], dy: Array) -> tuple[Array, Array]:
    # The barrier keeps XLA from folding the transposition into a product, which is its slow kind.
    x, w = given
    return dy @ w.T, jax.lax.optimization_barrier(jax.lax.optimization_barrier(dy.T) @ x).T


_matmul.defvjp(lambda x, w: (x @ w, (x, w)), _matmul_backward)


class Head(nn.Module):
    """Stored detectors rest on exactly this, so a change needs a new class."""

    classes: int

    @nn.compact
    def __call__(self, features: Float[Array, "batch steps features"]) -> Said:
        dense = functools.partial(nn.Dense, kernel_init=_lecun_uniform, dot_general=_product)
        x = dense(_WIDTH, name="narrow")(features)
        for block, dilation in enumerate(_DILATIONS):
            y = with_neighbours(nn.relu(nn.LayerNorm(name=f"norm{block}")(x)), dilation)
            x += dense(_WIDTH, name=f"context{block}")(y)
        x = with_neighbours(nn.relu(nn.LayerNorm(name="norm")(x)), 1)
        fields = len(Said._fields)
        x = dense(PLACES_PER_STEP * fields * self.classes, name="said")(x)
        present, core, low, high = jnp.split(
            x.reshape(len(x), -1, fields * self.classes), fields, 2
        )
        return Said(present - 3, core - 3, low / 8 + 0.5, high / 8 + 0.5)  # Calls are rare.


def train(
    seed: int, lessons: Lessons, scenes: Int[np.ndarray, " chosen"], *, classes: int, updates: int
) -> Any:
    """Returns the weights of a head that has learned from these of the scenes."""
    order = np.full(len(lessons.features), PADDING)
    order[: len(scenes)] = scenes
    none = jnp.zeros(0, int)
    replica = Replica(jax.random.PRNGKey(seed), {}, jnp.asarray(order), none, none)
    return jax.device_get(_train(replica, lessons, classes, updates))


@functools.partial(jax.jit, static_argnums=(2, 3))
def _train(replica: Replica, lessons: Lessons, classes: int, updates: int) -> Any:
    head = Head(classes, parent=None)
    first = lessons.features[sampling.filled(replica.train)[:64]].astype(jnp.float32)
    means, spreads = first.mean(axis=(0, 1)), first.std(axis=(0, 1))
    scales = 1 / (spreads + 0.5 * spreads.mean() + 1e-6)

    def order(key: PRNGKeyArray, replica: Replica, _: Any) -> Array:
        count = (replica.train != PADDING).sum()
        return sampling.shuffled(key, replica.train)[jnp.arange(updates * _BATCH) % count]

    def batch(keys: Array, scenes: Array, lessons: Lessons) -> Lessons:
        own = jax.tree.map(lambda x: x[scenes], lessons)
        kept = jax.random.bernoulli(keys[0], 1 - _DROPOUT, (len(scenes), 1, len(means)))
        return own._replace(features=(own.features - means) * (scales * kept / (1 - _DROPOUT)))

    trainer = Trainer(
        lambda replica, _: (head.init(replica.key, first[:1])["params"], {}),
        functools.partial(_loss, head),
        optax.adamw(_LEARNING_RATE, weight_decay=_WEIGHT_DECAY),
        Sampler(order, batch, _BATCH, _BATCH),
        epochs=1,
        pace=loop.rise_and_fall,
    )

    def stages(_: Any) -> list[Trainer]:
        return [trainer]

    start = loop.init(stages, replica, lessons)
    params = loop.run(stages, start, replica, jnp.int32(1), lessons).params
    # The first layer takes in the standardising, so a stored head needs nothing else.
    kernel = scales[:, None] * params["narrow"]["kernel"]
    return params | {
        "narrow": {"kernel": kernel, "bias": params["narrow"]["bias"] - means @ kernel}
    }


def targets(
    calls: dict[str, Any], places: int, classes: int
) -> tuple[Said, Float[Array, "places classes"]]:
    """Returns the chances and bands that should be said of one scene, and where they count."""
    middles = jnp.arange(places)[:, None] + 0.5
    starts, stops, labels = calls["start"], calls["stop"], calls["label"][:, None]
    of_class = (labels == jnp.arange(classes)) | (labels == ANY)
    sure = 1.0 * (of_class & calls["sure"][:, None])

    def within(rim: Any) -> Array:
        """Returns how much of each place lies in each call, less a rim at both of its ends."""
        return jnp.clip(
            jnp.minimum(middles + 0.5, stops - rim) - jnp.maximum(middles - 0.5, starts + rim), 0, 1
        )

    inside = within(0)
    present = jnp.minimum(inside @ sure, 1)
    core = jnp.minimum(within(jnp.minimum(_RIM * (stops - starts), _WIDEST_RIM)) @ sure, 1)
    measured = inside * ~jnp.isnan(calls["low"])
    low, high = (
        (measured * jnp.nan_to_num(calls[end])) @ sure / (measured @ sure)
        for end in ("low", "high")
    )
    doubt = jnp.minimum(inside @ (of_class - sure), 1)
    return Said(present, core, low, high), jnp.maximum(1 - doubt, present)


def _loss(head: Head, params: Any, model_state: Any, key: PRNGKeyArray, batch: Lessons) -> Outcome:
    said: Any = head.apply({"params": params}, batch.features)
    wanted, counts = jax.vmap(targets, (0, None, None))(batch.calls, *said.present.shape[1:])
    band_weights = _BAND_WEIGHT * wanted.core * ~jnp.isnan(wanted.low)
    losses = (
        _cross_entropy(said.present, wanted.present)
        + _cross_entropy(said.core, wanted.core)
        + band_weights * abs(said.low - jnp.nan_to_num(wanted.low))
        + band_weights * abs(said.high - jnp.nan_to_num(wanted.high))
    )
    losses = (counts * losses).sum(axis=2).mean(axis=1)
    return Outcome(losses, jnp.full_like(losses, jnp.nan), model_state)


def _cross_entropy(odds: Float[Array, "*shape"], chances: Float[Array, "*shape"]) -> Array:
    """Returns optax's `sigmoid_binary_cross_entropy` without `log1p`, which is slow on a CPU."""
    return (odds + abs(odds)) / 2 - odds * chances + jnp.log(1 + jnp.exp(-abs(odds)))


@jax.jit
def answers(
    params: Any, features: Float[Array, "steps features"], is_sounding: Bool[Array, " steps"]
) -> Float[Array, "places classes 4"]:
    """Returns the fields of `Said` for one chunk, as chances. Silence has no call."""
    classes = len(params["said"]["bias"]) // PLACES_PER_STEP // len(Said._fields)
    said: Any = Head(classes, parent=None).apply({"params": params}, features[None].astype("f"))
    may_call = is_sounding.repeat(PLACES_PER_STEP)[:, None]
    chances = [may_call * jax.nn.sigmoid(own[0]) for own in (said.present, said.core)]
    return jnp.stack([*chances, said.low[0], said.high[0]], axis=-1)
