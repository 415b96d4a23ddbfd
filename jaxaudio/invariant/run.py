"""Trains the complex autoencoder as a run like any other, and opens such a run."""

import dataclasses
import functools
import hashlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np
import pandas as pd
from jaxtyping import Float, Int
from ml_collections import FrozenConfigDict
from scipy.spatial.distance import cdist
from sklearn.neighbors import KNeighborsClassifier

from jaxaudio import config as configs
from jaxaudio import models
from jaxaudio.data import paths
from jaxaudio.errors import UserError
from jaxaudio.invariant import images, signals
from jaxaudio.models import complex as cae
from jaxaudio.models import pairs
from jaxaudio.train import files, fit, folder, optimizers
from jaxaudio.train.replica import Clips, Replica, Trainer

NAME = "complex"
_PAIRS, _EXAMPLES_PER_EPOCH, _TESTED, _HELD_OUT = 250_000, 4096, 256, 0.1
_MOST_EXAMPLES = 2**16
_ITEMS_AT_ONCE = 1024


@dataclasses.dataclass(frozen=True)
class Examples:
    """What pairs are drawn from. The `held_out` ones share no sample with the rest."""

    name: str
    values: Float[np.ndarray, "examples ..."]
    held_out: np.ndarray
    labels: Int[np.ndarray, " examples"] | None = None


@dataclasses.dataclass(frozen=True)
class Trained:
    """A finished run, with its first seed's weights."""

    manifest: dict[str, Any]
    config: FrozenConfigDict
    model: cae.ComplexAutoencoder
    params: Any
    results: pd.DataFrame
    history: pd.DataFrame


def build(config: FrozenConfigDict) -> cae.ComplexAutoencoder:
    own = config.model
    kinds = {
        "constant_q": lambda: pairs.ConstantQPairs(
            frontend(config).bands, own.size, own.transpose, own.shift
        ),
        "waveform": lambda: pairs.WaveformPairs(own.size, own.shift),
        "image": lambda: pairs.ImagePairs((own.size, own.size)),
    }
    if own.pairs not in kinds:
        raise UserError(f"config.model.pairs is {own.pairs!r}. Use {', '.join(kinds)}.")
    for key, low, high in [
        ("size", 1, 4096),
        ("bases", 1, 4096),
        ("transpose", 0, 1024),
        ("shift", 0, 4096),
        ("power", 1, 2),
        ("dropout", 0, 0.9),
    ]:
        if not low <= own[key] <= high:
            raise UserError(f"config.model.{key} is {own[key]}. Set it between {low} and {high}.")
    return cae.ComplexAutoencoder(kinds[own.pairs](), own.bases, own.power, own.dropout)


def frontend(config: FrozenConfigDict) -> pairs.Octaves:
    if not isinstance(made := models.frontend(config), pairs.Octaves):
        raise UserError("Constant-Q patches need config.frontend.name=octaves. Use --config=cae.")
    return made


def prepare(config: FrozenConfigDict, data: Path) -> tuple[FrozenConfigDict, Examples]:
    """From a folder of recordings and scores or, for images, from what `images.read` takes."""
    if config.model.pairs == "image":
        values, labels = images.read(data, config.model.size)
        held_out = np.random.default_rng(0).permutation(len(values)) < max(0.2 * len(values), 2)
        return config, Examples(data.name, values, held_out, labels)
    found = [*paths.walk(data)] if data.is_dir() else [data] * data.exists()
    found = [file for file in found if paths.is_audio(file) or signals.is_score(file)]
    if not found:
        raise UserError(f"There is no audio in {data}. Give a recording, or a folder of some.")
    config = with_rate(config, found)
    waves = (signals.read(file, config.data.sample_rate) for file in found)
    if config.model.pairs == "constant_q":
        waves = (signals.frames(frontend(config), wave) for wave in waves)
    return config, excerpts(config, paths.printable(data.resolve().name), waves)


def with_rate(config: FrozenConfigDict, recordings: Sequence[Path]) -> FrozenConfigDict:
    rate = config.data.sample_rate or signals.natural_rate(recordings)
    return configs.change(config, {"data.sample_rate": rate})


def excerpts(config: FrozenConfigDict, name: str, recordings: Any) -> Examples:
    """Cuts frames or samples into overlapping excerpts. The last tenth of them all is held out."""
    span = build(config).pairs.span  # type: ignore[attr-defined]
    step, rng = max(span // 2, 1), np.random.default_rng(0)
    kept, places, total = np.zeros(0), np.zeros(0, int), 0
    for x in recordings:
        starts = [
            at
            for at in range(0, len(x) - span - step + 1, step)
            if np.ptp(x[at : at + span]) > 1e-3 * np.abs(x[at : at + span]).max()
        ]
        if starts:
            cut = np.stack([x[at : at + span + step] for at in starts])
            kept = np.concatenate([kept, cut]) if len(kept) else cut
            places, total = np.append(places, total + np.arange(len(cut))), total + len(cut)
        if len(kept) > _MOST_EXAMPLES:
            chosen = np.sort(rng.permutation(len(kept))[: _MOST_EXAMPLES // 2])
            kept, places = kept[chosen], places[chosen]
    if len(kept) < 8:
        raise UserError(f"{name} is too short or too silent to learn from. Give more sound.")
    first = min(places[int((1 - _HELD_OUT) * len(places))], places[-2])
    apart = (places >= first) | (places < first - 3)  # Three steps cover an excerpt.
    return Examples(name, kept[apart], places[apart] >= first)


def train(config: FrozenConfigDict, examples: Examples, workdir: Path) -> Trained:
    """Starts, resumes or just opens the run in `workdir`."""
    batch, known = config.train.batch_size, np.flatnonzero(~examples.held_out)
    # Epochs of few examples draw each several times.
    pool = np.resize(known, -(-max(len(known), _EXAMPLES_PER_EPOCH) // batch) * batch)
    epochs = config.train.epochs or -(-_PAIRS // len(pool))
    config, model = configs.change(config, {"train.epochs": epochs}), build(config)
    optimizer = optimizers.make(config.train.optimizer or "adam", config.train.learning_rate)
    nothing = np.zeros((1, 1), np.float32)
    trainer = Trainer(
        model,
        optimizer,
        epochs,
        batch,
        batch,
        nothing,
        decay=bool(config.train.decay),
        pretraining=epochs,
    )

    def replica(seed: int, _: int) -> Replica:
        own, none = jax.numpy.asarray(pool), jax.numpy.zeros(0, int)
        return Replica(jax.random.PRNGKey(seed), own, none, none, own)

    about = {
        "data": examples.name,
        "fingerprint": hashlib.sha256(examples.values.data).hexdigest(),
        "config": config.to_dict(),
        "examples": len(known),
    }
    with folder.claim(workdir, about):
        if not folder.is_finished(workdir):
            seeds = [(config.first_seed + n, 0) for n in range(config.num_seeds)]
            results, history = [], []
            clips = Clips(examples.values, np.zeros(len(examples.values), np.int32))
            for seed, _, state, seconds in fit.train(trainer, clips, replica, seeds, workdir):
                losses = np.array(state.history[:, 0, 0])
                row = {
                    "seed": seed,
                    "fold": "1",
                    "loss": losses[-1],
                    "train_seconds": round(seconds, 3),
                }
                results.append(row | _measure(model, state.params, examples, seed))
                history.append(
                    pd.DataFrame(
                        {"seed": seed, "fold": "1", "epoch": range(1, epochs + 1), "loss": losses}
                    )
                )
            files.write_table(workdir / "history.csv", pd.concat(history))
            files.write_table(workdir / "results.csv", pd.DataFrame(results).sort_values("seed"))
        folder.tidy(workdir)
    return load(workdir)


def load(workdir: Path) -> Trained:
    manifest = folder.read_manifest(workdir)
    if "classes" in manifest:
        raise UserError(f"{workdir} holds a classifier. Train an autoencoder with --config=cae.")
    config, tables = configs.restore(manifest["config"]), []
    for name in ("results", "history"):
        with files.intact(workdir / f"{name}.csv") as path:
            tables.append(files.read_table(path))
    params = folder.read_weights(workdir, config.first_seed, 0)
    if not np.isfinite(params["bases"]).all():
        raise UserError(f"The autoencoder in {workdir} diverged. Lower config.train.learning_rate.")
    return Trained(manifest, config, build(config), params, *tables)


def magnitudes(
    trained: Trained, frames: Float[np.ndarray, "frames bands"]
) -> Float[np.ndarray, "frames bases"]:
    """Of the patch that is centred on each frame."""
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


def _measure(
    model: cae.ComplexAutoencoder, params: Any, examples: Examples, seed: int
) -> dict[str, float]:
    """On held-out pairs, for the learned magnitudes, those of random weights, and the input."""
    key = jax.random.PRNGKey(seed)
    draw = jax.jit(functools.partial(cae.draw, model.pairs))
    tested = np.flatnonzero(examples.held_out)
    items = draw(key, examples.values[tested[:: -(-len(tested) // _TESTED)]])
    random = np.random.default_rng(seed).standard_normal(params["bases"].shape, np.float32)
    encode = jax.jit(jax.vmap(lambda weights, x: cae.encode(weights, x)[0], (None, 0)))
    views = {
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
