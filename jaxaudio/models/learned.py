"""A front end that has weights and a model, as one network."""

import flax.linen as nn
from jaxtyping import Array, Float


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
