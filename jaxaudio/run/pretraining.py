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
from jaxaudio.run import manifest, muon, training
from jaxaudio.storage import claims, files, runs
from jaxaudio.synthesis.draws import Draws
from jaxaudio.train import devices, loop
from jaxaudio.train.trainer import Hyperparameters, Outcome, Replica, Sampler, Trainer

RELATIVES = 4  # Species in a family.
VIEWS = 2  # Recordings of each, of different animals in different places.
_HOP = 256
_SAMPLES = ear.LEAST_FRAMES * _HOP
_STRANGER_DB = (-30.0, -6.0)
_STRANGER_SHARE = 0.2
_STRANGERS = 2  # In a family. Its recordings share them, as singing is the dearest part.
_CUT_SHARE = 0.35
_TEMPERATURE = 0.1
_TRAIT_WEIGHT = 3.0
_CALLING_WEIGHT = 0.5
_STEP_WEIGHT = 0.5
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


class Said(NamedTuple):
    """A name for the species, from all of a recording and from each step; its traits; its calls."""

    names: Float[Array, "views name"]
    step_names: Float[Array, "views steps name"]
    traits: Float[Array, "views traits"]
    calling: Float[Array, "views steps"]


class Pupil(nn.Module):
    """The ear, with the layers that only its lessons need."""

    traits: int
    form: kernels.Form | None = None

    @nn.compact
    def __call__(self, images: Any) -> Said:
        heard = EarNet(self.form, name="ear")(images)
        summary = ear.over_time(heard.features, ear.sounding(images).astype(images.dtype))
        hidden = nn.relu(nn.Dense(256, name="hidden")(summary))
        names = nn.Dense(_NAME_WIDTH, name="names")(hidden)
        step_names = nn.Dense(_NAME_WIDTH, name="step_names")(heard.features)
        return Said(names, step_names, nn.Dense(self.traits, name="traits")(summary), heard.calling)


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
        optimizer = muon.muon(hyperparameters["train.learning_rate"], ("ear", "calling"))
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
    count = RELATIVES * VIEWS
    ancestor_key, *keys = jax.random.split(key, 6)
    relative_keys, animal_keys, stranger_keys, song_keys, view_keys = map(
        jax.random.split, keys, (RELATIVES, count, _STRANGERS, count + _STRANGERS, count)
    )
    ancestor = synthesis.imagine(ancestor_key)
    relatives = jax.vmap(synthesis.relative, (0, None))(relative_keys, ancestor)
    # One axis for both: jaxlib 0.10.2's CPU code can crash on an array of eight axes.
    species = jax.tree.map(lambda own: own.repeat(VIEWS, axis=0), relatives)
    animals = jax.vmap(synthesis.individual)(animal_keys, species)
    strangers = jax.vmap(synthesis.imagine)(stranger_keys)
    singers = jax.tree.map(lambda *own: jnp.concatenate(own), animals, strangers)
    songs, calls = jax.vmap(synthesis.sing, (0, 0, None))(song_keys, singers, _SAMPLES)
    calls = jax.tree.map(lambda own: own[:count], calls)
    view = jax.vmap(_view, (0, 0, 0, None))
    images, calling = view(view_keys, songs[:count], calls, songs[count:])
    return Views(images, animals.traits, calling)


def _view(
    key: PRNGKeyArray,
    song: Float[Array, " samples"],
    calls: synthesis.Calls,
    strangers: Float[Array, "strangers samples"],
) -> tuple[Float[Array, "frames bands channels"], Float[Array, " steps"]]:
    """Returns the image of a song as it was recorded, and how much of each step it calls."""
    record_key, draw_key = jax.random.split(key)
    draw = Draws(draw_key, 4 + 3 * _STRANGERS)
    for stranger in strangers:
        gain = draw.chance(_STRANGER_SHARE) * 10 ** (draw.between(*_STRANGER_DB) / 20)
        song += gain * jnp.roll(stranger, draw.between(0, _SAMPLES).astype(int))
    wave = synthesis.record(record_key, song)

    # People often cut a clip close to its calls, and it is then padded with silence.
    starts, stops = calls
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
    return ear.image(bands, wave), calling


def _loss(
    pupil: Pupil, dtype: str, params: Any, model_state: Any, key: PRNGKeyArray, batch: Views
) -> Outcome:
    """Each recording must find the other of its species, and so must each step of a call.

    It must also tell its animal's traits, and when it calls.
    """
    images, traits, calling = jax.tree.map(lambda x: x.reshape(-1, *x.shape[2:]), batch)
    params, images = optax.tree.cast((params, images), dtype)
    said = optax.tree.cast(pupil.apply({"params": params}, images), "float32")

    names = jnp.concatenate([said.names[:, None], said.step_names], axis=1)
    names /= jnp.linalg.norm(names, axis=2, keepdims=True) + 1e-6
    is_itself = jnp.eye(len(names), dtype=bool)[:, None]
    likeness = jnp.where(is_itself, -1e9, names @ names[:, 0].T / _TEMPERATURE)
    twins = jnp.arange(len(names)) ^ 1
    surprise = optax.softmax_cross_entropy(likeness, jax.nn.one_hot(twins, len(names))[:, None])
    step_shares = calling / (calling.sum(axis=1, keepdims=True) + 1e-6)
    losses = (
        surprise[:, 0]
        + _STEP_WEIGHT * (step_shares * surprise[:, 1:]).sum(axis=1)
        + _TRAIT_WEIGHT * ((said.traits - traits) ** 2).mean(axis=1)
        + _CALLING_WEIGHT * optax.sigmoid_binary_cross_entropy(said.calling, calling).mean(axis=1)
    )
    hits = likeness[:, 0].argmax(axis=1) == twins
    losses, hits = jnp.stack([losses, hits]).reshape(2, len(batch.images), -1).mean(axis=2)
    return Outcome(losses, hits, model_state)
