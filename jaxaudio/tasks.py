"""What differs between clips that have one label each and clips that can have several."""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pandas as pd
from jaxtyping import Array, Bool, Float, Int
from scipy import special

Logits = Float[Array, "clips classes"]
Scores = Float[np.ndarray, "clips classes"]
AnyLogits = Float[Array | np.ndarray, "clips classes"]
Truth = Bool[np.ndarray, "clips classes"]
Pieces = Float[np.ndarray, "pieces classes"]
ByMember = Float[np.ndarray, "pieces members classes"]
Owners = Int[np.ndarray, " pieces"]
Shares = Float[np.ndarray, " pieces"]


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

    def hits(self, logits: AnyLogits, targets: AnyLogits) -> Bool[Array | np.ndarray, " clips"]:
        return logits.argmax(axis=1) == targets.argmax(axis=1)

    def loss_of_guessing(self, classes: int) -> float:
        return float(np.log(classes))

    def normalized(self, logits: Any) -> Any:
        """Returns logits that can be averaged over networks or time, in NumPy or in JAX."""
        log_softmax = jax.nn.log_softmax if isinstance(logits, jax.Array) else special.log_softmax
        return log_softmax(logits, axis=-1)

    def chances(self, logits: Scores) -> Scores:
        return special.softmax(logits, axis=1)

    def log_odds(self, logits: Scores, place: int) -> Float[np.ndarray, " clips"]:
        """Returns the log-odds of the class at that place."""
        return logits[:, place] - special.logsumexp(np.delete(logits, place, axis=1), axis=1)

    def surprise(self, logits: Scores, targets: Scores) -> Float[np.ndarray, " clips"]:
        """Returns `loss` in NumPy's double precision. Its gradient is `chances` less `targets`."""
        return special.logsumexp(logits, axis=1) - (targets * logits).sum(axis=1)

    def cautious(self, truth: Truth) -> Scores:
        """Returns Platt's targets, which allow that so few right answers prove no certainty."""
        return (truth * len(truth) + 1) / (len(truth) + truth.shape[1])

    def confidence(self, chances: Scores, said: Truth) -> Float[np.ndarray, " clips"]:
        """Returns the chance that just these classes are the right ones."""
        return chances.sum(axis=1, where=said)

    def unite(self, logits: Pieces, owners: Owners, shares: Shares) -> Scores:
        """Returns the logits of whole clips: those of their pieces' mean probabilities."""
        if len(set(owners)) == len(owners):
            return logits
        weighted = pd.DataFrame(self.normalized(logits) + np.log(shares)[:, None])
        return np.stack([special.logsumexp(rows, axis=0) for _, rows in weighted.groupby(owners)])

    def labelled(self, logits: ByMember, owners: Owners, shares: Shares) -> tuple[Any, Any, Any]:
        """Returns the logits that a clip's label speaks for, with their owners and shares.

        Here that is each piece, in the measure that training drew it.
        """
        return logits, owners, shares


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

    def hits(self, logits: AnyLogits, targets: AnyLogits) -> Bool[Array | np.ndarray, " clips"]:
        return ((logits > 0) == (targets > 0.5)).all(axis=1)

    def loss_of_guessing(self, classes: int) -> float:
        return float(classes * np.log(2))

    def normalized(self, logits: Any) -> Any:
        return logits

    def chances(self, logits: Scores) -> Scores:
        return special.expit(logits)

    def log_odds(self, logits: Scores, place: int) -> Float[np.ndarray, " clips"]:
        return logits[:, place]

    def surprise(self, logits: Scores, targets: Scores) -> Float[np.ndarray, " clips"]:
        return (np.logaddexp(0, logits) - targets * logits).sum(axis=1)

    def cautious(self, truth: Truth) -> Scores:
        positives, negatives = truth.sum(axis=0), (~truth).sum(axis=0)
        return np.where(truth, (positives + 1) / (positives + 2), 1 / (negatives + 2))

    def confidence(self, chances: Scores, said: Truth) -> Float[np.ndarray, " clips"]:
        return np.where(said, chances, 1 - chances).prod(axis=1)

    def unite(self, logits: Pieces, owners: Owners, shares: Shares) -> Scores:
        """Returns the logits of whole clips, which have the sounds that any piece has."""
        return pd.DataFrame(logits).groupby(owners).max(skipna=False).to_numpy()

    def labelled(self, logits: ByMember, owners: Owners, shares: Shares) -> tuple[Any, Any, Any]:
        """Here a label speaks only for the piece in which each class is strongest."""
        strongest = pd.DataFrame(logits.sum(axis=1)).groupby(owners).idxmax()
        picked = np.take_along_axis(logits, strongest.to_numpy(int)[:, None], axis=0)
        return picked, strongest.index.to_numpy(int), np.ones(len(picked))


Task = OneLabel | SeveralLabels


def of(several: bool) -> Task:
    return SeveralLabels() if several else OneLabel()
