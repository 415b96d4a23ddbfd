"""A stored run's classifier, ready for new audio."""

import dataclasses
import functools
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from flax.errors import FlaxError
from flax.traverse_util import unflatten_dict
from jaxtyping import Array, Float

from jaxaudio import tasks
from jaxaudio.data.labels import BACKGROUND
from jaxaudio.errors import UserError
from jaxaudio.models import Linear
from jaxaudio.run import decisions, finder, judging, own_code
from jaxaudio.run.decisions import Calibration
from jaxaudio.run.finder import Finder
from jaxaudio.run.listener import Waves
from jaxaudio.run.model import Model
from jaxaudio.run.networks import featurizer, joined_ear, stages
from jaxaudio.storage import runs
from jaxaudio.storage.detectors import DetectorRun


class Weights(NamedTuple):
    """All the networks' numbers, with the network as the first axis.

    Attributes:
        variables: Of each member.
        votes: Each network's share in each class's logit. It has no say on a class that its fold
            had no clip of, unless none of them had.
    """

    variables: list[Any]
    calibration: Calibration
    votes: Float[np.ndarray, "networks classes"]


@dataclasses.dataclass(frozen=True, eq=False)
class Classifier(Model):
    """A finished run's networks, ready for new audio.

    Its members are the trained network and, if the run joined that in, the ear's linear model.

    Attributes:
        frontends: Each member's. It is computed once for a window, and shared by the networks.
        finder: The run's detector, if it has one.
    """

    run: runs.Run
    frontends: list[nn.Module]
    models: list[nn.Module]
    weights: Weights
    finder: Finder | None

    @property
    def networks(self) -> int:
        return len(self.weights.votes)

    @property
    def trained_on(self) -> pd.DataFrame:
        sides, data = self.run.splits, self.run.data  # A split column keeps some clips from all.
        return data[data["clip"].isin(sides["clip"][sides.side == "train"])]

    def answering(self, rows: str) -> Model:
        return self.finder if self.finder and self.finder.run.gives(rows) else self

    def logits(self, waves: Waves) -> Float[np.ndarray, "windows classes"]:
        """Returns the mean of the networks' calibrated logits, for windows at the run's rate."""
        features = [make(self.whole_batch(waves)) for make in self._featurizers]
        return np.asarray(self._logits(features))[: len(waves)]

    def embeddings(self, waves: Waves) -> Float[np.ndarray, "windows dimensions"]:
        """Returns what the first network's last layer is given."""
        features = self._featurizers[0](self.whole_batch(waves))
        return np.asarray(self._embeddings(features))[: len(waves)]

    def caveats(self) -> list[str]:
        said = []
        scales, biases = self.weights.calibration
        if (scales == 1 / len(self.models)).all() and not biases.any():
            said.append(
                "This run's scores are not calibrated. To get that, train again with folds, or "
                "with validation clips."
            )
        if BACKGROUND not in self.decision.names:
            said.append(
                "This run has no background class, so it gives every sound one of its labels, even "
                "wind or silence. For field recordings, train with a folder of them named noise."
            )
        return said + (self.finder.caveats() if self.finder else [])

    @functools.cached_property
    def _featurizers(self) -> list[Callable[[Any], Any]]:
        return [*map(featurizer, self.frontends)]

    @functools.cached_property
    def _logits(self) -> Callable[[Any], Array]:
        mean = jax.jit(functools.partial(mean_logits, self.models, self.decision.task))
        return functools.partial(mean, jax.device_put(self.weights))

    @functools.cached_property
    def _embeddings(self) -> Callable[[Any], Array]:
        first = jax.device_put(jax.tree.map(lambda leaf: leaf[0], self.weights.variables[0]))
        return functools.partial(jax.jit(functools.partial(_last_input, self.models[0])), first)


def load(
    workdir: Path, found: DetectorRun | None, networks: int | None, trust: Collection[str]
) -> Classifier:
    """Does the work of `opening.load` for a run with a classifier. `found` is its detector."""
    run = runs.read(workdir)
    trained = run.results.dropna(subset="accuracy")[:networks]
    if trained.empty:
        raise UserError(f"Every network in {workdir} diverged. Train again.")
    recipe = own_code.stored_config(workdir, run.manifest, trust)
    own_code.check_unchanged(workdir, run, recipe)
    places = [run.manifest["folds"].index(name) for name in trained.fold]
    variables = [runs.read_weights(workdir, *own) for own in zip(trained.seed, places, strict=True)]
    samples = round(recipe.data.clip_seconds * recipe.data.sample_rate)
    frontend, shape, model = stages(recipe, samples, len(run.manifest["classes"]))
    try:
        jax.eval_shape(model.apply, variables[0], jnp.zeros((1, *shape)))
    except FlaxError as error:
        raise UserError(
            f"The weights in {workdir} do not fit its model. If that or its front end is your own, "
            "restore the version that it was trained with."
        ) from error

    members = [(frontend, model, _stacked(variables))]
    if ear := joined_ear(recipe):
        by_fold = unflatten_dict(runs.read_arrays(workdir, "ear"), sep="/")
        solved = [{"params": by_fold[f"fold{place + 1}"]} for place in places]
        members.append((ear, Linear(len(run.manifest["classes"])), _stacked(solved)))
    frontends, models, stacked = map(list, zip(*members, strict=True))

    calibrations, own_decisions = zip(*_rules(run, trained), strict=True)
    knows = np.stack([run.truth[run.clips(name, "train")].any(axis=0) for name in trained.fold])
    may_vote = knows | ~knows.any(axis=0)
    weights = Weights(stacked, _stacked(calibrations), may_vote / may_vote.sum(axis=0))
    decision = dataclasses.replace(decisions.joined(own_decisions), may_abstain=bool(found))
    own_finder = finder.of(workdir, found, recipe) if found else None
    return Classifier(recipe, decision, run, frontends, models, weights, own_finder)


def mean_logits(
    models: list[nn.Module], task: tasks.Task, weights: Any, features: list[Any]
) -> Float[Array, "windows classes"]:
    def of_network(own: Any) -> Array:
        variables, (scales, biases), votes = own
        members = zip(models, variables, features, scales, strict=True)
        each = [scale * task.normalized(model.apply(v, x)) for model, v, x, scale in members]
        return votes * (sum(each) + biases)

    return jax.lax.map(of_network, weights).sum(axis=0)


def _rules(run: runs.Run, trained: pd.DataFrame) -> list[tuple[Calibration, decisions.Decision]]:
    if run.decisions is None:
        return [judging.of_earlier_run(run)] * len(trained)
    stored, task = run.decisions.groupby(["seed", "fold"]), tasks.of(run.sounds is not None)
    networks = zip(trained.seed, trained.fold, strict=True)
    return [decisions.from_table(stored.get_group(network), task) for network in networks]


def _stacked(trees: Any) -> Any:
    return jax.tree.map(lambda *leaves: np.stack(leaves), *trees)


def _last_input(model: nn.Module, variables: Any, x: Any) -> Float[Array, "batch dimensions"]:
    given = []

    def keep(method: Any, args: Any, kwargs: Any, context: Any) -> Any:
        if isinstance(context.module, nn.Dense):
            given.append(args[0])
        return method(*args, **kwargs)

    with nn.intercept_methods(keep):
        logits = jnp.asarray(model.apply(variables, x))
    return (given[-1] if given else logits).reshape(len(logits), -1)
