"""A stored run, ready for new audio: what its classifier and its detector have in common."""

import abc
import dataclasses

import numpy as np
import pandas as pd
from jaxtyping import Float

from jaxaudio.data.labels import BACKGROUND
from jaxaudio.errors import UserError
from jaxaudio.run.decisions import Decision
from jaxaudio.run.listener import Listener, Waves
from jaxaudio.storage.detectors import DetectorRun
from jaxaudio.storage.runs import Run


@dataclasses.dataclass(frozen=True, eq=False)
class Model(Listener, abc.ABC):
    """Its `run` has the tables that were stored with it."""

    decision: Decision
    run: Run | DetectorRun

    @property
    def classes(self) -> list[str]:
        return self.decision.classes

    @property
    def thresholds(self) -> pd.Series:
        """By class, the least score of a detection. The background has none."""
        return pd.Series(self.decision.thresholds, self.classes).drop(BACKGROUND, errors="ignore")

    @property
    def networks(self) -> int:
        return 1

    @property
    def sample_rate(self) -> int:
        """A recording at a lower rate lacks some of what it listens to."""
        return self.config.data.sample_rate

    @property
    def trained_on(self) -> pd.DataFrame:
        """The `file_digest` of all that it learned from, and any digest of each clip's `sound`."""
        return self.run.data

    def answering(self, rows: str) -> "Model":
        """Returns the part of the run that gives this kind of rows."""
        return self

    def decision_at(self, threshold: float | None, precision: float | None) -> Decision:
        """Returns the decision with the user's own threshold, or with those for a precision."""
        if precision is not None:
            raise UserError(
                "--precision is for a detector's rows. Add --rows=events if this run has a "
                "detector, or give --threshold."
            )
        return self.decision.with_threshold(threshold)

    def caveats(self) -> list[str]:
        return []

    @abc.abstractmethod
    def logits(self, waves: Waves) -> Float[np.ndarray, "windows classes"]:
        """Returns the logits of windows at the run's rate."""

    @abc.abstractmethod
    def embeddings(self, waves: Waves) -> Float[np.ndarray, "windows dimensions"]:
        """Returns what its last layers are given."""
