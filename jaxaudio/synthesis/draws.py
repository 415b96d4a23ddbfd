"""Many small random draws for the price of one."""

from typing import Any

import jax
from jaxtyping import Array, Float, PRNGKeyArray


class Draws:
    """Hands out the numbers of one standard normal draw in turn, inside one traced function.

    A key for each would be as random, but each key's hash takes a second to compile.
    """

    def __init__(self, key: PRNGKeyArray, most: int) -> None:
        self._left = jax.random.normal(key, (most,))

    def normal(self, count: int) -> Float[Array, " count"]:
        assert count <= len(self._left), "These draws have run out."
        taken, self._left = self._left[:count], self._left[count:]
        return taken

    def between(self, low: Any, high: Any) -> Float[Array, ""]:
        return low + (high - low) * jax.scipy.special.ndtr(self.normal(1)[0])

    def chance(self, probability: Any) -> Array:
        return self.between(0, 1) < probability
