"""A stored run as one classifier: the only route from sound to labels."""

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
from jaxtyping import Array, Float
from ml_collections import FrozenConfigDict

from jaxaudio import tasks
from jaxaudio.data import channels
from jaxaudio.data.labels import BACKGROUND
from jaxaudio.errors import UserError
from jaxaudio.run import decisions, judging, own_code
from jaxaudio.run.calibration import Calibration
from jaxaudio.run.networks import featurizer, stages
from jaxaudio.storage import runs

Waves = Float[np.ndarray, "windows samples"]
_BATCH_SAMPLES = 2**17  # About what stays in a core's cache.
_MOST_WINDOWS = 64


class Weights(NamedTuple):
    """All the networks' numbers, with the network as the first axis.

    Attributes:
        votes: Each one's share in each class's logit. It has no say on a class that its fold had
            no clip of, unless none of them had.
    """

    variables: Any
    calibration: Calibration
    votes: Float[np.ndarray, "networks classes"]


@dataclasses.dataclass(frozen=True, eq=False)
class Classifier:
    """A finished run, ready for new audio.

    Attributes:
        frontend: What is computed once for each window, and shared by the networks.
        run: The tables that were stored with it.
    """

    frontend: nn.Module
    model: nn.Module
    weights: Weights
    decision: decisions.Decision
    run: runs.Run
    config: FrozenConfigDict

    @property
    def classes(self) -> list[str]:
        return self.decision.classes

    @property
    def thresholds(self) -> pd.Series:
        """By class, the least score of a detection. The background has none."""
        return pd.Series(self.decision.thresholds, self.classes).drop(BACKGROUND, errors="ignore")

    @property
    def networks(self) -> int:
        return len(self.weights.votes)

    @property
    def samples(self) -> int:
        return self.length(self.config.data.sample_rate)

    @property
    def batch(self) -> int:
        """The most windows that `logits` and `embeddings` take at once."""
        return int(np.clip(_BATCH_SAMPLES // self.samples, 1, _MOST_WINDOWS))

    def length(self, sample_rate: int) -> int:
        """Returns a window's length in a recording's own samples."""
        return max(round(self.config.data.clip_seconds * sample_rate), 1)

    def channel(self, chosen: int | None) -> int:
        """Returns the channel to listen to: the one that is `chosen`, or else the run's own."""
        if chosen is not None and chosen < 1:
            raise UserError(f"--channel is {chosen}. Channels count from 1.")
        return chosen or self.config.data.channel or channels.AUTOMATIC

    def logits(self, waves: Waves) -> Float[np.ndarray, "windows classes"]:
        """Returns the mean of the networks' calibrated logits, for windows at the run's rate."""
        return self._on_batch(self._logits, waves)

    def embeddings(self, waves: Waves) -> Float[np.ndarray, "windows dimensions"]:
        """Returns what the first network's last layer is given."""
        return self._on_batch(self._embeddings, waves)

    def caveats(self) -> list[str]:
        said = []
        calibration = self.weights.calibration
        if (np.asarray(calibration.scale) == 1).all() and not calibration.biases.any():
            said.append(
                "This run's scores are not calibrated. To get that, train again with folds, or "
                "with validation clips."
            )
        if BACKGROUND not in self.decision.names:
            said.append(
                "This run has no background class, so it gives every sound one of its labels, even "
                "wind or silence. For field recordings, train with a folder of them named noise."
            )
        return said

    def _on_batch(self, function: Callable[[Any], Array], waves: Waves) -> np.ndarray:
        # Padded, so that one compiled program serves any number of windows.
        whole = np.pad(waves, ((0, self.batch - len(waves)), (0, 0)))
        return np.asarray(function(self._features(whole)))[: len(waves)]

    @functools.cached_property
    def _features(self) -> Callable[[Any], Any]:
        return featurizer(self.frontend)

    @functools.cached_property
    def _logits(self) -> Callable[[Any], Array]:
        mean = jax.jit(functools.partial(mean_logits, self.model, self.decision.task))
        return functools.partial(mean, jax.device_put(self.weights))

    @functools.cached_property
    def _embeddings(self) -> Callable[[Any], Array]:
        first = jax.device_put(jax.tree.map(lambda leaf: leaf[0], self.weights.variables))
        return functools.partial(jax.jit(functools.partial(_last_input, self.model)), first)


def load(workdir: Path, networks: int | None = None, trust: Collection[str] = ()) -> Classifier:
    """Uses the first so many `networks`, or all. Those that diverged are left out.

    `trust` has the names of any code or download, beyond the user's own, that the run may use.
    """
    if networks is not None and networks < 1:
        raise UserError(f"--networks is {networks}. Give 1 or more.")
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

    calibrations, own_decisions = zip(*_rules(run, trained), strict=True)
    knows = np.stack([run.truth[run.clips(name, "train")].any(axis=0) for name in trained.fold])
    may_vote = knows | ~knows.any(axis=0)
    weights = Weights(_stacked(variables), _stacked(calibrations), may_vote / may_vote.sum(axis=0))
    return Classifier(frontend, model, weights, decisions.joined(own_decisions), run, recipe)


def mean_logits(
    model: nn.Module, task: tasks.Task, weights: Any, features: Any
) -> Float[Array, "windows classes"]:
    each = jax.lax.map(lambda variables: model.apply(variables, features), weights.variables)
    scales, biases = weights.calibration
    calibrated = scales[:, None, None] * task.normalized(each) + biases[:, None]
    return (calibrated * weights.votes[:, None]).sum(axis=0)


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
