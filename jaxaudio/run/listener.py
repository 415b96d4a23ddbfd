"""What takes a recording window by window: a run's classifier, or the built-in ear by itself."""

import dataclasses
import functools
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Float
from ml_collections import FrozenConfigDict

from jaxaudio.data import channels
from jaxaudio.run import config as configs
from jaxaudio.run import networks, rules

Waves = Float[np.ndarray, "windows samples"]
_BATCH_SAMPLES = 2**19  # Enough to share the cost of readying each network's weights.
_MOST_WINDOWS = 64


@dataclasses.dataclass(frozen=True, eq=False)
class Listener:
    """The rate, length and channel of the windows, as a config has them."""

    config: FrozenConfigDict

    @property
    def samples(self) -> int:
        return self.length(self.config.data.sample_rate)

    @property
    def batch(self) -> int:
        """The most windows that it takes at once."""
        return int(np.clip(_BATCH_SAMPLES // self.samples, 1, _MOST_WINDOWS))

    def length(self, sample_rate: int) -> int:
        """Returns a window's length in a recording's own samples."""
        return max(round(self.config.data.clip_seconds * sample_rate), 1)

    def channel(self, chosen: int | None) -> int:
        """Returns the channel to listen to: the one that is `chosen`, or else the run's own."""
        channels.check_chosen(chosen)
        return chosen or self.config.data.channel or channels.AUTOMATIC

    def whole_batch(self, waves: Waves) -> Float[np.ndarray, "batch samples"]:
        """Pads, so that two compiled programs serve any number of windows. A short file has one."""
        return waves if len(waves) == 1 else np.pad(waves, ((0, self.batch - len(waves)), (0, 0)))


@dataclasses.dataclass(frozen=True, eq=False)
class Embedder(Listener):
    """A config's front end, with no run."""

    def embeddings(self, waves: Waves) -> Float[np.ndarray, "windows steps dimensions"]:
        return np.asarray(self._featurizer(self.whole_batch(waves)))[: len(waves), ..., 0]

    @functools.cached_property
    def _featurizer(self) -> Callable[[Any], Any]:
        return networks.featurizer(networks.frontend(self.config))


def built_in_ear(recordings: pd.DataFrame, overrides: Mapping[str, Any]) -> Embedder:
    """Returns the ear as `quick` would set it up for a measured listing."""
    recipe, _ = rules.follow_data(configs.load("quick", overrides), recordings.assign(label=""))
    return Embedder(recipe)
