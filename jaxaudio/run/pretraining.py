"""How the built-in ear learns: to know an imaginary species again, among its close relatives."""

import dataclasses
import functools
import math
from pathlib import Path
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pandas as pd
from flax.traverse_util import flatten_dict
from jaxtyping import Array, Float, PRNGKeyArray

from jaxaudio import kernels, synthesis
from jaxaudio.errors import UserError
from jaxaudio.frontends import ear
from jaxaudio.frontends.warped import Warped
from jaxaudio.models.ear import FRAMES_PER_STEP, EarNet
from jaxaudio.run import manifest, optimizers, training
from jaxaudio.storage import claims, files, runs
from jaxaudio.synthesis.draws import Draws
from jaxaudio.train import devices, loop
from jaxaudio.train.trainer import Hyperparameters, Outcome, Replica, Sampler, Trainer

RELATIVES = 4  # Species in a family.
VIEWS = 2  # Recordings of each, of different animals in different places.
_HOP = 256
_SAMPLES = ear.LEAST_FRAMES * _HOP
_STRANGER_DB = (-30.0, -8.0)
_STRANGER_SHARE = 0.35
_CUT_SHARE = 0.35
_TEMPERATURE = 0.1
_TRAIT_WEIGHT = 3.0
_CALLING_WEIGHT = 0.5
_NAME_WIDTH = 128
_LEARNING_RATE = 0.01
_UPDATES_PER_EPOCH = 20
WEIGHTS = "ear.safetensors"
_MANIFEST = "pretraining.json"
_HISTORY = "history.csv"


class Views(NamedTuple):
    """Recordings, the traits of the animal that each is of, and how much of each step it calls."""

    images: Float[Array, "*views frames bands channels"]
    traits: Float[Array, "*views traits"]
    calling: Float[Array, "*views steps"]


class Pupil(nn.Module):
    """The ear, with the layers that only its lessons need."""

    traits: int
    form: kernels.Form | None = None

    @nn.compact
    def __call__(self, images: Any) -> tuple[Array, Array, Array]:
        """Returns a name for each recording's species, its traits, and when it calls."""
        heard = EarNet(self.form, name="ear")(images)
        summary = ear.over_time(heard.features, ear.sounding(images).astype(images.dtype))
        hidden = nn.relu(nn.Dense(256, name="hidden")(summary))
        names = nn.Dense(_NAME_WIDTH, name="names")(hidden)
        return names, nn.Dense(self.traits, name="traits")(summary), heard.calling


@dataclasses.dataclass(frozen=True, eq=False)
class Course:
    """Pre-training, as `run.training` takes it. No example is ever seen twice.

    Attributes:
        families: In each update.
        updates: In each epoch, which is only how often the loss is noted and the weights saved.
    """

    families: int
    updates: int
    all_epochs: int
    dtype: str = "float32"
    form: kernels.Form | None = None

    @property
    def micro_batch(self) -> int:
        return self.families  # Each recording is told from all the others in its update.

    indivisible = micro_batch

    def replica(self, seed: int, learning_rate: float) -> Replica:
        places, none = jnp.arange(self.families * self.updates), jnp.zeros(0, int)
        numbers = {"train.learning_rate": np.array(learning_rate, np.float32)}
        return Replica(jax.random.PRNGKey(seed), numbers, places, none, none)

    def stages(self, hyperparameters: Hyperparameters) -> list[Trainer]:
        like = jax.eval_shape(family, jax.random.PRNGKey(0))
        pupil = Pupil(like.traits.shape[-1], self.form)

        def init(replica: Replica, _: Any) -> tuple[Any, Any]:
            return pupil.init(replica.key, jnp.zeros((1, *like.images.shape[1:])))["params"], {}

        sampler = Sampler(
            lambda key, replica, _: replica.train,
            lambda keys, places, _: jax.vmap(family)(keys),
            self.families,
            self.families,
        )
        optimizer = optimizers.muon(hyperparameters["train.learning_rate"], ("ear", "calling"))
        loss_fn = functools.partial(_loss, pupil, self.dtype)
        return [Trainer(init, loss_fn, optimizer, sampler, self.all_epochs, loop.rise_and_fall)]


def pretrain(workdir: Path, *, seed: int, updates: int, families: int) -> pd.DataFrame:
    """Starts, resumes or just opens a pre-training. Returns its history."""
    for flag, value, low, high in [
        ("seed", seed, 0, 2**30),
        ("updates", updates, 1, 10**7),
        ("families", families, 1, 1024),
    ]:
        if not low <= value <= high:
            raise UserError(f"--{flag} is {value}. Set it between {low} and {high}.")
    each = min(updates, _UPDATES_PER_EPOCH)
    # One network is not mapped over seeds, so an accelerator's own convolution suits it.
    options = () if devices.on_cpu() else ("bfloat16", "reference")
    course = Course(families, each, math.ceil(updates / each), *options)  # type: ignore[arg-type]
    asked = {"seed": seed, "updates": updates, "families": families}
    about = {"config": asked, "fingerprint": "", **manifest.machine()}
    owned = (WEIGHTS, _HISTORY, runs.WEIGHTS, runs.PROGRESS)
    with claims.claim(workdir / _MANIFEST, about, owned):
        if not (workdir / WEIGHTS).exists():
            replica, network = (
                course.replica(seed, _LEARNING_RATE),
                training.Network(workdir, seed, 0),
            )
            ((_, state, _),) = training.train(course, (), lambda _: replica, [network])
            history = pd.DataFrame(state.history[:, 0], columns=["loss", "accuracy"])
            history.insert(0, "update", each * (1 + history.index))
            files.write_table(workdir / _HISTORY, history)
            halved = optax.tree.cast(state.params["ear"], "float16")
            files.write_arrays(workdir / WEIGHTS, flatten_dict(halved, sep="/"))
        runs.tidy(workdir)
    return runs.read_table(workdir, Path(_HISTORY).stem)


@jax.jit
def family(key: PRNGKeyArray) -> Views:
    """Returns `VIEWS` recordings of each of `RELATIVES` species that have much in common."""
    keys = jax.random.split(key, 1 + RELATIVES + RELATIVES * VIEWS)
    ancestor = synthesis.imagine(keys[0])
    relatives = jax.vmap(synthesis.relative, (0, None))(keys[1 : 1 + RELATIVES], ancestor)
    # One axis for both: jaxlib 0.10.2's CPU code can crash on an array of eight axes.
    species = jax.tree.map(lambda own: own.repeat(VIEWS, axis=0), relatives)
    return jax.vmap(_view)(keys[1 + RELATIVES :], species)


def _view(key: PRNGKeyArray, species: synthesis.Species) -> Views:
    animal_key, stranger_key, scene_key, draw_key = jax.random.split(key, 4)
    animal, draw = synthesis.individual(animal_key, species), Draws(draw_key, 8)
    both = jax.tree.map(lambda *own: jnp.stack(own), animal, synthesis.imagine(stranger_key))
    stranger_db = jnp.where(draw.chance(_STRANGER_SHARE), draw.between(*_STRANGER_DB), -jnp.inf)
    wave, calls = synthesis.scene(scene_key, both, jnp.stack([0.0, stranger_db]), _SAMPLES)

    # People often cut a clip close to its calls, and it is then padded with silence.
    starts, stops = calls.starts[0], calls.stops[0]
    first = starts.min(where=stops > starts, initial=_SAMPLES) * (1 - draw.between(0, 1) ** 4)
    last = stops.max(where=stops > starts, initial=0)
    last += (_SAMPLES - last) * draw.between(0, 1) ** 4
    t = jnp.arange(_SAMPLES)
    wave = jnp.where(draw.chance(_CUT_SHARE) & ((t < first) | (t > last)), 0, wave)

    step = FRAMES_PER_STEP * _HOP
    edges = jnp.arange(0, _SAMPLES, step)[:, None]
    overlaps = jnp.minimum(stops, edges + step) - jnp.maximum(starts, edges)
    calling = jnp.maximum(overlaps, 0).sum(axis=1) / step
    bands = Warped(synthesis.RATE, _HOP, ear.BANDS, parent=None)
    return Views(ear.image(bands, wave), animal.traits, calling)


def _loss(
    pupil: Pupil, dtype: str, params: Any, model_state: Any, key: PRNGKeyArray, batch: Views
) -> Outcome:
    """Each recording must find the other of its species, and tell its animal's traits and calls."""
    images, traits, calling = jax.tree.map(lambda x: x.reshape(-1, *x.shape[2:]), batch)
    params, images = optax.tree.cast((params, images), dtype)
    said = pupil.apply({"params": params}, images)
    names, said_traits, said_calling = optax.tree.cast(said, "float32")

    names /= jnp.linalg.norm(names, axis=1, keepdims=True) + 1e-6
    likeness = jnp.where(jnp.eye(len(names), dtype=bool), -1e9, names @ names.T / _TEMPERATURE)
    twins = jnp.arange(len(names)) ^ 1
    losses = optax.softmax_cross_entropy_with_integer_labels(likeness, twins)
    losses += _TRAIT_WEIGHT * ((said_traits - traits) ** 2).mean(axis=1)
    losses += _CALLING_WEIGHT * optax.sigmoid_binary_cross_entropy(said_calling, calling).mean(
        axis=1
    )
    by_family = jnp.stack([losses, likeness.argmax(axis=1) == twins]).reshape(
        2, len(batch.images), -1
    )
    losses, hits = by_family.mean(axis=2)
    return Outcome(losses, hits, model_state)
