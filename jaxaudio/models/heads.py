"""Ways to sum up a sequence in one vector. All but `flatten` take one of any length."""

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxaudio.errors import UserError

Sequence = Float[Array, "batch steps channels"]
Summary = Float[Array, "batch summary"]


class Attention(nn.Module):
    """Means over time, each weighted by a score that it learns to give every step."""

    heads: int = 4

    @nn.compact
    def __call__(self, x: Sequence) -> Summary:
        weights = nn.softmax(nn.Dense(self.heads, name="scores")(x), axis=1)
        return jnp.einsum("bth,btc->bhc", weights, x).reshape(len(x), -1)


class Recurrent(nn.Module):
    """The greatest value that each unit of a GRU takes, so that an early call is not forgotten."""

    units: int = 64

    @nn.compact
    def __call__(self, x: Sequence) -> Summary:
        cell = nn.GRUCell(self.units, param_dtype=jnp.float32, name="cell")
        states = nn.RNN(cell)(x, initial_carry=jnp.zeros((len(x), self.units), x.dtype))
        return jnp.asarray(states).max(axis=1)


def summarize(head: str, x: Float[Array, "batch steps *rest"]) -> Summary:
    """Sums up over time. Call it within a compact method, which then owns any weights."""
    x = x.reshape(*x.shape[:2], -1)
    match head:
        case "flatten":
            return x.reshape(len(x), -1)
        case "mean_max":
            return jnp.concatenate([x.mean(axis=1), x.max(axis=1)], axis=1)
        case "attention":
            return Attention(name="attention")(x)
        case "recurrent":
            return Recurrent(name="recurrent")(x)
    raise UserError(
        f"config.model.head is {head!r}. Use flatten, mean_max, attention or recurrent."
    )
