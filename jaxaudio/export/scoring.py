"""What an export computes: as JAX traces it, and as `predict` gives it."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jaxaudio.detection import detector as detection
from jaxaudio.detection import hearing
from jaxaudio.export import detector
from jaxaudio.predict import detect
from jaxaudio.run.classifier import Classifier, mean_logits
from jaxaudio.run.finder import Finder
from jaxaudio.run.listener import Waves


def traced(model: Classifier | Finder, wave: Float[Array, " samples"]) -> Float[Array, " classes"]:
    """Returns the scores of a recording that is just this wave."""
    rate, task = model.config.data.sample_rate, model.decision.task
    if isinstance(model, Finder):
        return detector.of_recording(model.detector, wave, rate)
    features = [jnp.asarray(frontend.apply({}, wave))[None] for frontend in model.frontends]
    weights = jax.tree.map(jnp.asarray, model.weights)
    (logits,) = mean_logits(model.models, task, weights, features)
    chances = jax.nn.sigmoid(logits) if task.several else jax.nn.softmax(logits)
    if not model.finder:
        return chances
    heard = detector.of_clip(model.finder.detector, wave, rate)
    return chances * detect.heard_share(heard, model.finder.faintest)


def predicted(model: Classifier | Finder, waves: Waves) -> Float[np.ndarray, "windows classes"]:
    """Returns the same for each of some waves, by the steps of `predict`."""
    if isinstance(model, Finder):
        return np.stack([_best_events(model, wave) for wave in waves])
    return np.concatenate([detect.chances_alone(model, wave[None]) for wave in waves])


def _best_events(model: Finder, wave: Float[np.ndarray, " samples"]) -> np.ndarray:
    grid, rate = model.detector.grid, model.config.data.sample_rate
    found = model.detector.events(hearing.along(grid, [wave[:, None]], rate, 1))
    found = detection.in_recording(found, grid, rate, len(wave))
    scores = np.zeros(len(model.classes))
    np.maximum.at(scores, found["label"], found["score"])
    return scores
