"""What differs between clips that have one label each and clips that can have several."""

from collections.abc import Sequence

import jax.numpy as jnp
import numpy as np
import optax
import pandas as pd
from jaxtyping import Array, Bool, Float, Int
from scipy import special

Logits = Float[Array, "clips classes"]
Scores = Float[np.ndarray, "clips classes"]


class OneLabel:
    """Just one class is right, so the classes compete in a softmax."""

    several = False

    def targets(self, sounds: Sequence[Sequence[str]], classes: Sequence[str]) -> Scores:
        """Returns what a network should answer to each label. Here the labels are the classes."""
        return np.eye(len(classes), dtype=np.float32)

    def smoothed(self, targets: Logits, smoothing: float | Float[Array, ""]) -> Logits:
        return (1 - smoothing) * targets + smoothing / targets.shape[1]

    def loss(self, logits: Logits, targets: Logits) -> Float[Array, " clips"]:
        return optax.softmax_cross_entropy(logits, targets)

    def hits(self, logits: Logits, targets: Logits) -> Bool[Array, " clips"]:
        return logits.argmax(axis=1) == targets.argmax(axis=1)

    def loss_of_guessing(self, classes: int) -> float:
        return float(np.log(classes))

    def unite(
        self,
        logits: Float[np.ndarray, "pieces classes"],
        owners: Int[np.ndarray, " pieces"],
        shares: Float[np.ndarray, " pieces"],
    ) -> Scores:
        """Returns the logits of whole clips: those of their pieces' mean probabilities."""
        if len(set(owners)) == len(owners):
            return logits
        weighted = pd.DataFrame(special.log_softmax(logits, axis=1) + np.log(shares)[:, None])
        return np.stack([special.logsumexp(rows, axis=0) for _, rows in weighted.groupby(owners)])


class SeveralLabels:
    """Each class is a question of its own."""

    several = True

    def targets(self, sounds: Sequence[Sequence[str]], classes: Sequence[str]) -> Scores:
        """Returns what a network should answer to each label, given the sounds that it names."""
        return np.array([np.isin(classes, own) for own in sounds], np.float32)

    def smoothed(self, targets: Logits, smoothing: float | Float[Array, ""]) -> Logits:
        return jnp.asarray(targets)

    def loss(self, logits: Logits, targets: Logits) -> Float[Array, " clips"]:
        return optax.sigmoid_binary_cross_entropy(logits, targets).sum(axis=1)

    def hits(self, logits: Logits, targets: Logits) -> Bool[Array, " clips"]:
        return ((logits > 0) == (targets > 0.5)).all(axis=1)

    def loss_of_guessing(self, classes: int) -> float:
        return float(classes * np.log(2))

    def unite(
        self,
        logits: Float[np.ndarray, "pieces classes"],
        owners: Int[np.ndarray, " pieces"],
        shares: Float[np.ndarray, " pieces"],
    ) -> Scores:
        """Returns the logits of whole clips, which have the sounds that any piece has."""
        return pd.DataFrame(logits).groupby(owners).max(skipna=False).to_numpy()


Task = OneLabel | SeveralLabels


def of(several: bool) -> Task:
    return SeveralLabels() if several else OneLabel()
