"""Trains the complex autoencoder as a run like any other, and opens such a run."""

import dataclasses
import functools
import hashlib
from collections.abc import Collection
from pathlib import Path
from typing import Any

import jax
import numpy as np
import pandas as pd
from jaxtyping import Float
from ml_collections import FrozenConfigDict

from jaxaudio.errors import UserError
from jaxaudio.models import complex as cae
from jaxaudio.models import pairs
from jaxaudio.music import measure
from jaxaudio.music.examples import Examples
from jaxaudio.music.recipe import build
from jaxaudio.run import callbacks, hyperparameters, manifest, optimizers, own_code, training
from jaxaudio.run import config as configs
from jaxaudio.run.learning import Clips, Lesson
from jaxaudio.storage import runs, trust
from jaxaudio.train.trainer import Replica

_PAIRS, _EXAMPLES_PER_EPOCH = 250_000, 4096
_ITEMS_AT_ONCE = 1024


@dataclasses.dataclass(frozen=True)
class Trained:
    """A finished run, with its first seed's weights."""

    manifest: dict[str, Any]
    config: FrozenConfigDict
    model: cae.ComplexAutoencoder
    params: Any
    results: pd.DataFrame
    history: pd.DataFrame


def train(config: FrozenConfigDict, examples: Examples, workdir: Path) -> Trained:
    """Starts, resumes or just opens the run in `workdir`."""
    batch, known = config.train.batch_size, np.flatnonzero(~examples.held_out)
    # Epochs of few examples draw each several times.
    pool = np.resize(known, -(-max(len(known), _EXAMPLES_PER_EPOCH) // batch) * batch)
    epochs = config.train.epochs or -(-_PAIRS // len(pool))
    config, model = configs.change(config, {"train.epochs": epochs}), build(config)
    optimizer = optimizers.maker(config, steps=epochs * len(pool) // batch)
    lesson = Lesson(
        model, optimizer, 0, batch, batch, decay=config.train.decay, unlabelled_epochs=epochs
    )

    def replica(network: training.Network) -> Replica:
        own, none = jax.numpy.asarray(pool), jax.numpy.zeros(0, int)
        return Replica(
            jax.random.PRNGKey(network.seed), hyperparameters.of(config), own, none, none, own
        )

    about = {
        "data": examples.name,
        "fingerprint": hashlib.sha256(examples.values.data).hexdigest(),
        "config": configs.as_stored(config),
        "examples": len(known),
        "notes": examples.notes,
    }
    trust.remember(own_code.names(config))
    with manifest.claim(workdir, about | manifest.machine()):
        if not runs.is_finished(workdir):
            seeds = [
                training.Network(workdir, config.first_seed + n, 0) for n in range(config.num_seeds)
            ]
            results, history = [], []
            trained = training.train(
                lesson, Clips(examples.values, None), replica, seeds, callbacks.of(config)
            )
            for (_, seed, _), state, seconds in trained:
                losses = np.array(state.history[:, 0, 0])
                row = {
                    "seed": seed,
                    "fold": "1",
                    "loss": losses[-1],
                    "train_seconds": round(seconds, 3),
                }
                results.append(row | measure.held_out(model, state.params, examples, seed))
                history.append(
                    pd.DataFrame(
                        {"seed": seed, "fold": "1", "epoch": range(1, epochs + 1), "loss": losses}
                    )
                )
            by_seed = pd.DataFrame(results).sort_values("seed")
            runs.finish(workdir, {"history": pd.concat(history), "results": by_seed})
        runs.tidy(workdir)
    return load(workdir)


def load(workdir: Path, agreed: Collection[str] = ()) -> Trained:
    if not runs.holds_autoencoder(workdir):
        raise UserError(f"{workdir} holds a classifier. Train an autoencoder with --config=cae.")
    stored = runs.open_checked(workdir)
    config = own_code.stored_config(workdir, stored, agreed)
    tables = [runs.read_table(workdir, name) for name in ("results", "history")]
    params = runs.read_weights(workdir, config.first_seed, 0)["params"]
    if not np.isfinite(params["bases"]).all():
        raise UserError(f"The autoencoder in {workdir} diverged. Lower config.train.learning_rate.")
    return Trained(stored, config, build(config), params, *tables)


def magnitudes(
    trained: Trained, frames: Float[np.ndarray, "frames bands"]
) -> Float[np.ndarray, "frames bases"]:
    """Returns the magnitudes of the patch that is centred on each frame."""
    size = trained.config.model.size
    padded = np.pad(frames, ((size // 2, size + _ITEMS_AT_ONCE), (0, 0)))
    chunks = (
        padded[at : at + _ITEMS_AT_ONCE + size - 1] for at in range(0, len(frames), _ITEMS_AT_ONCE)
    )
    found = [
        np.asarray(_magnitudes(trained.model.pairs, trained.params["bases"], chunk))
        for chunk in chunks
    ]
    return np.concatenate(found)[: len(frames)]


@functools.partial(jax.jit, static_argnums=0)
def _magnitudes(own: pairs.Pairs, weights: jax.Array, frames: jax.Array) -> jax.Array:
    return cae.encode(weights, own.items(frames))[0]
