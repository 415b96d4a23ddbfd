"""A run's networks as one calibrated classifier."""

import dataclasses
import functools
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from flax.errors import FlaxError
from jaxtyping import Array, Bool, Float
from ml_collections import FrozenConfigDict
from scipy.special import log_softmax

from jaxaudio.data import channels
from jaxaudio.data.labels import BACKGROUND
from jaxaudio.errors import UserError
from jaxaudio.predict import calibration
from jaxaudio.run import own_code
from jaxaudio.run.networks import featurizer, stages
from jaxaudio.storage import runs

Waves = Float[np.ndarray, "windows samples"]
_BATCH_SAMPLES, _MOST_WINDOWS = 2**17, 64  # What stays in a core's cache.


@dataclasses.dataclass(frozen=True)
class Ensemble:
    """A finished run, ready for new audio.

    Attributes:
        networks: How many it averages.
        thresholds: By class, the least score of a detection. The background has none.
        logits: From at most `batch` windows at the run's rate to the networks' mean logits.
        embeddings: Likewise, to what the first network's last layer is given.
    """

    run: runs.Run
    config: FrozenConfigDict
    networks: int
    calibrate: calibration.Calibration
    thresholds: pd.Series
    batch: int
    logits: Callable[[Waves], Float[np.ndarray, "windows classes"]]
    embeddings: Callable[[Waves], Float[np.ndarray, "windows dimensions"]]

    @property
    def classes(self) -> list[str]:
        return self.run.manifest["classes"]

    @property
    def samples(self) -> int:
        return self.length(self.config.data.sample_rate)

    def length(self, sample_rate: int) -> int:
        """Returns a window's length in a recording's own samples."""
        return max(round(self.config.data.clip_seconds * sample_rate), 1)

    def channel(self, chosen: int | None) -> int:
        """Returns the channel to listen to: the one that is `chosen`, or else the run's own."""
        if chosen is not None and chosen < 1:
            raise UserError(f"--channel is {chosen}. Channels count from 1.")
        return chosen or self.config.data.channel or channels.AUTOMATIC

    def scores(self, waves: Waves) -> Float[np.ndarray, "windows classes"]:
        return self.calibrate(self.logits(waves))

    def caveats(self) -> list[str]:
        said = []
        if not self.run.scores:
            said.append("This run kept no held-out scores, so its scores are not calibrated.")
        if not (self.calibrate.multi_label or BACKGROUND in self.classes):
            said.append(
                "This run has no background class, so it gives every sound one of its labels, even "
                "wind or silence. For field recordings, train with a folder of them named noise."
            )
        return said


def load(workdir: Path, networks: int | None = None, trust: Collection[str] = ()) -> Ensemble:
    """Uses the first so many `networks`, or all. Those that diverged are left out.

    `trust` has the names of any code or download, beyond the user's own, that the run may use.
    """
    if networks is not None and networks < 1:
        raise UserError(f"--networks is {networks}. Give 1 or more.")
    run = runs.read(workdir)
    trained = run.results.dropna(subset="accuracy")[:networks]
    if trained.empty:
        raise UserError(f"Every network in {workdir} diverged. Train again.")
    recipe, classes = own_code.stored_config(workdir, run.manifest, trust), run.manifest["classes"]
    own_code.check_unchanged(workdir, run, recipe)
    places = [run.manifest["folds"].index(name) for name in trained.fold]
    weights = [runs.read_weights(workdir, *own) for own in zip(trained.seed, places, strict=True)]
    samples = round(recipe.data.clip_seconds * recipe.data.sample_rate)
    fixed, shape, model = stages(recipe, samples, len(classes))
    multi_label = run.sounds is not None
    try:
        jax.eval_shape(model.apply, weights[0], jnp.zeros((1, *shape)))
    except FlaxError as error:
        raise UserError(
            f"The weights in {workdir} do not fit its model. If that or its front end is your own, "
            "restore the version that it was trained with."
        ) from error

    # A network has no say on a class that its fold had no clip of, unless none of them had.
    known = _known(run)
    knows = known[places]
    votes = knows | ~knows.any(axis=0)
    shares = (votes / votes.sum(axis=0)).astype(np.float32)

    def logits(stacked: Any, x: Array) -> Array:
        each = jax.lax.map(lambda variables: model.apply(variables, x), stacked)
        return ((each if multi_label else nn.log_softmax(each)) * shares[:, None]).sum(axis=0)

    batch = int(np.clip(_BATCH_SAMPLES // samples, 1, _MOST_WINDOWS))
    stacked = jax.tree.map(lambda *leaves: np.stack(leaves), *weights)
    features = featurizer(fixed)

    def of_waves(function: Callable[..., Array], params: Any) -> Callable[[Waves], np.ndarray]:
        jitted, params = jax.jit(function), jax.device_put(params)

        def call(waves: Waves) -> np.ndarray:
            # Padded, so that one compiled program serves any number of windows.
            whole = np.pad(waves, ((0, batch - len(waves)), (0, 0)))
            return np.asarray(jitted(params, features(whole)))[: len(waves)]

        return call

    return Ensemble(
        run,
        recipe,
        len(weights),
        *_calibrate(run, known),
        batch,
        of_waves(logits, stacked),
        of_waves(functools.partial(_last_input, model), weights[0]),
    )


def _last_input(model: nn.Module, variables: Any, x: Any) -> Float[Array, "batch dimensions"]:
    given = []

    def keep(method: Any, args: Any, kwargs: Any, context: Any) -> Any:
        if isinstance(context.module, nn.Dense):
            given.append(args[0])
        return method(*args, **kwargs)

    with nn.intercept_methods(keep):
        logits = jnp.asarray(model.apply(variables, x))
    return (given[-1] if given else logits).reshape(len(logits), -1)


def _known(run: runs.Run) -> Bool[np.ndarray, "folds classes"]:
    return np.stack(
        [run.truth[run.clips(name, "train")].any(axis=0) for name in run.manifest["folds"]]
    )


def _calibrate(
    run: runs.Run, known: Bool[np.ndarray, "folds classes"]
) -> tuple[calibration.Calibration, pd.Series]:
    """Fits the calibration and the thresholds.

    It uses each clip's mean over the networks that never heard it, if they knew its classes.
    """
    classes, multi_label = run.manifest["classes"], run.sounds is not None
    parts = [(np.zeros((0, len(classes))), run.truth[:0])]
    for place, (name, knows) in enumerate(zip(run.manifest["folds"], known, strict=True)):
        if own := [x for (_, fold), x in run.scores.items() if fold == place]:
            mean = np.mean(own if multi_label else log_softmax(own, axis=-1), axis=0)
            truth = run.truth[run.clips(name, "test")]
            fair = ~truth[:, ~knows].any(axis=1)
            parts.append((mean[fair], truth[fair]))
    logits, truth = map(np.concatenate, zip(*parts, strict=True))
    fitted = (
        calibration.fit(logits, truth, multi_label)
        if len(truth)
        else calibration.Calibration(multi_label)
    )
    cuts = [calibration.threshold(*pair) for pair in zip(fitted(logits).T, truth.T, strict=True)]
    return fitted, pd.Series(cuts, classes).drop(BACKGROUND, errors="ignore")
