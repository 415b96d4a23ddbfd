"""How invariant, and how discriminative, an autoencoder's magnitudes are."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from scipy.spatial.distance import cdist
from sklearn.neighbors import KNeighborsClassifier

from jaxaudio.models import complex as cae
from jaxaudio.music.examples import Examples

_TESTED = 256


def held_out(
    model: cae.ComplexAutoencoder, params: Any, examples: Examples, seed: int
) -> dict[str, float]:
    """Scores the learned magnitudes, those of random weights, and the input, on held-out pairs."""
    key = jax.random.PRNGKey(seed)
    draw = jax.jit(functools.partial(cae.draw, model.pairs))
    tested = np.flatnonzero(examples.held_out)
    items = draw(key, examples.values[tested[:: -(-len(tested) // _TESTED)]])
    random = np.random.default_rng(seed).standard_normal(params["bases"].shape, np.float32)
    encode = jax.jit(jax.vmap(lambda weights, x: cae.encode(weights, x)[0], (None, 0)))
    views: dict[str, Callable[[Any], Any]] = {
        "learned": functools.partial(encode, params["bases"]),
        "random": functools.partial(encode, random),
        "input": lambda x: x,
    }
    found = {}
    for name, view in views.items():
        distances = np.nan_to_num(cdist(*np.asarray(view(items)), "cosine"), nan=1)
        others = distances[~np.eye(len(distances), dtype=bool)]
        found[f"{name}_distance"] = distances.diagonal().mean() / max(others.mean(), 1e-12)
        found[f"{name}_retrieval"] = (distances.argmin(axis=1) == range(len(distances))).mean()
        if examples.labels is not None:
            x, y, test = (
                np.asarray(view(draw(key, examples.values)))[0],
                examples.labels,
                examples.held_out,
            )
            neighbours = KNeighborsClassifier(min(10, (~test).sum()), metric="cosine").fit(
                np.nan_to_num(x[~test]), y[~test]
            )
            found[f"{name}_accuracy"] = neighbours.score(np.nan_to_num(x[test]), y[test])
    return found
