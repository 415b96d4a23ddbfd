"""The complex autoencoder (Lattner, Dörfler and Arzt, 2019).

It learns bases in which a transformation changes only phases, as the Fourier basis does for
shifts. Its magnitudes are then invariant to that transformation.
"""

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from jaxaudio.dsp import spectral
from jaxaudio.models.blocks import glorot_uniform
from jaxaudio.models.pairs import Pairs

Items = Float[Array, "items inputs"]
Weights = Float[Array, "inputs parts"]  # The real parts of all bases, then the imaginary ones.


def encode(
    weights: Weights, x: Items
) -> tuple[Float[Array, "items bases"], Float[Array, "items parts"]]:
    """Magnitudes, and phases as unit vectors. Both are 0 at silence, with a finite gradient."""
    z = x @ weights
    real, imaginary = jnp.split(z, 2, axis=1)
    magnitudes = spectral.root(real**2 + imaginary**2)
    return magnitudes, z / jnp.tile(jnp.where(magnitudes > 0, magnitudes, 1), 2)


def swap_loss(
    weights: Weights,
    clean: Float[Array, "2 items inputs"],
    seen: Float[Array, "2 items inputs"],
    power: int,
) -> Float[Array, " items"]:
    """Returns how badly each of a pair is rebuilt from its phases and its partner's magnitudes."""
    magnitudes, phases = jax.vmap(encode, (None, 0))(weights, seen)
    rebuilt = (jnp.tile(magnitudes[::-1], 2) * phases) @ weights.T
    return (jnp.abs(clean - rebuilt) ** power).mean(axis=2).sum(axis=0)


class ComplexAutoencoder(nn.Module):
    """Trains on examples, from each of which `pairs` draws an item and a transformed one.

    Attributes:
        power: Of the errors that the loss sums.
        dropout: Of the encoder's input.
        draws: How many pairs each example gives in one step.
    """

    pairs: Pairs
    bases: int = 256
    power: int = 1
    dropout: float = 0.5
    draws: int = 1

    def setup(self) -> None:
        self.weights = self.param("bases", glorot_uniform, (self.pairs.inputs, 2 * self.bases))

    def __call__(self, examples: Float[Array, "batch *example"]) -> Float[Array, "batch bases"]:
        """Returns the magnitudes of each example's first item."""
        return self.magnitudes(jax.vmap(lambda example: self.pairs.items(example)[0])(examples))

    def magnitudes(self, x: Items) -> Float[Array, "items bases"]:
        return encode(self.weights, x)[0]

    def unlabelled_loss(self, examples: Float[Array, "batch *example"]) -> Float[Array, " batch"]:
        pair_key, drop_key = jax.random.split(self.make_rng("dropout"))
        clean = draw(self.pairs, pair_key, examples, self.draws)
        # Eight bits are enough to drop by, and take a quarter of the time to draw.
        kept = jax.random.bits(drop_key, clean.shape, jnp.uint8) >= round(256 * self.dropout)
        seen = clean * kept / (1 - self.dropout) if self.dropout else clean
        return (
            swap_loss(self.weights, clean, seen, self.power).reshape(len(examples), -1).mean(axis=1)
        )


def draw(
    pairs: Pairs, key: PRNGKeyArray, examples: Float[Array, "batch *example"], draws: int = 1
) -> Float[Array, "2 items inputs"]:
    keys = jax.random.split(key, (len(examples), draws))
    drawn = jax.vmap(jax.vmap(pairs.draw, (0, None)))(keys, examples)
    return drawn.reshape(-1, 2, pairs.inputs).swapaxes(0, 1)
