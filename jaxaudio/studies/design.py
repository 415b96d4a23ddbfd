"""What a study file says: a question, a grid of config changes, and the figures to draw."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any, Literal

import numpy as np
from ml_collections import FrozenConfigDict

from jaxaudio.augment import waveform
from jaxaudio.diagnostics import invariance
from jaxaudio.models import convnet
from jaxaudio.run import config, networks
from jaxaudio.run.plan import MAX_PARAMS


@dataclasses.dataclass(frozen=True)
class Cell:
    """One config to train with every seed on every fold.

    Attributes:
        arm: Arms are what a study compares. Validation clips choose among an arm's cells.
        changes: To the base config, by dotted key.
        tags: More columns for figures to use.
    """

    arm: str
    changes: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    tags: Mapping[str, Any] = dataclasses.field(default_factory=dict)


@dataclasses.dataclass(frozen=True)
class Figure:
    """A plot of the cells. `x`, `y` and `by` name a changed key, a tag, or a measured column.

    Attributes:
        kind: `lines` joins the cells that share `by`; `scatter` also tests the correlation;
            `boxes` shows the networks that share `x`.
    """

    kind: Literal["lines", "scatter", "boxes"]
    title: str
    x: str
    y: str = "accuracy"
    by: str = "arm"


@dataclasses.dataclass(frozen=True)
class Claim:
    """That one arm beats another. Naming a few pairs beforehand makes their tests stronger."""

    text: str
    better: str
    worse: str


@dataclasses.dataclass(frozen=True)
class Study:
    """What `get_study` returns.

    Attributes:
        budget_seconds: If given, tabulates the best cell within each training time.
        budget_growth: And within each of these multiples of the training set's size.
    """

    question: str
    cells: Sequence[Cell]
    figures: Sequence[Figure] = ()
    budget_seconds: Sequence[float] = ()
    budget_growth: Sequence[int] = (1, 2, 3, 5)
    claims: Sequence[Claim] = ()

    @property
    def claimed_arms(self) -> set[str]:
        return {arm for claim in self.claims for arm in (claim.better, claim.worse)}


@dataclasses.dataclass(frozen=True)
class Setting:
    """What `get_study` is given, so that one grid can suit any data.

    Attributes:
        config: The base config, with the clip length and sample rate filled in.
        full: Whether the full size was asked for, or the laptop size.
        depth: The depth that the user asked for, if any.
        waves: Some of the first fold's training clips.
        clip_seconds: The clip length that the user asked for, if any.
    """

    config: FrozenConfigDict
    full: bool
    depth: int | None = None
    waves: np.ndarray | None = None
    clip_seconds: float | None = None

    @property
    def samples(self) -> int:
        return round(self.config.data.clip_seconds * self.config.data.sample_rate)

    @property
    def single_depth(self) -> int:
        """For a study that does not sweep depth. The laptop size avoids costly unpooled blocks."""
        model = self.config.model
        return model.depth if self.full or self.depth else self.deepest(model.pool)

    @property
    def small_mel(self) -> dict[str, Any]:
        """A mel front end that makes about 128 frames by 64 bands, or more for a long clip."""
        n_fft = waveform.window(self.config.data.sample_rate) // 2
        n_fft = min(n_fft, 2 ** max(self.samples.bit_length() - 3, 3))
        hop = min(max(self.samples // 128, n_fft // 8), n_fft)
        return {"name": "mel", "n_fft": n_fft, "hop": hop, "bands": min(64, n_fft // 4)}

    def on_images(
        self,
        arm: str,
        frontend: dict[str, Any],
        changes: Mapping[str, Any] | None = None,
        *,
        width: int | None = None,
        **tags: Any,
    ) -> Cell:
        """Returns a cell with a two-dimensional front end.

        The thesis's network gets pools of 2, as many as fit, and `width` filters in each block if
        that is given. Any other network is left as it is.
        """
        changes = {"frontend": frontend, **(changes or {})}
        if self.config.model.name == "convnet":
            shape, _ = networks.inspect_frontend(config.change(self.config, changes), self.samples)
            depth = self.depth or max(self.deepest(2, min(shape[:2])), 1)
            changes |= {"model.pool": 2, "model.depth": depth}
            changes |= {"model.filters": (width,) * depth} if width else {}
        return Cell(arm, changes, tags)

    def recipe(self, name: str) -> dict[str, Any]:
        """Returns the changes that turn the base config into a built-in one, on the same clips.

        The laptop size keeps its own number of epochs.
        """
        own = config.load(name).to_dict()
        kept = {"dtype"} if self.full else {"dtype", "epochs"}
        kept.add("callbacks")
        changes = {
            "frontend": own["frontend"],
            "model": own["model"],
            "data.cover": own["data"]["cover"],
            "ear.file": own["ear"]["file"],
            "ear.hop": None,
        }
        # What followed the data for the base config must do so again, by this recipe's own rules.
        if self.clip_seconds is None:
            changes["data.clip_seconds"] = None
        for section in sorted({"crop", "excerpt"} & {*own["augment"]} & {*self.config.augment}):
            changes[f"augment.{section}"] = own["augment"][section]
        changes["augment.online"] = own["augment"]["online"]
        return changes | {f"train.{k}": value for k, value in own["train"].items() if k not in kept}

    def growing(self, recipe: str, changes: Mapping[str, Any]) -> list[Cell]:
        """Returns an arm for each of several shares of the clips. Fewer clips get more epochs."""
        cells = []
        for share in (1 / 16, 1 / 8, 1 / 4, 1 / 2, 1) if self.full else (1 / 4, 1):
            own = {"data.train_fraction": share * self.config.data.train_fraction}
            epochs = None if self.full else round(self.config.train.epochs / share**0.5)
            arm = f"{recipe}, {share:.0%} of the clips"
            cells.append(Cell(arm, {**changes, **own, "train.epochs": epochs}, {"recipe": recipe}))
        return cells

    def covering_ratio(self, augmentation: str, changes: Mapping[str, Any]) -> float:
        """Returns nearly 1 if the front end absorbs the augmentation, and 0.2 if it does not."""
        assert self.waves is not None
        changed = config.change(self.config, changes)
        return invariance.covering_ratio(changed, augmentation, self.waves)

    def deepest(self, pool: int, size: int | None = None) -> int:
        """Returns how many blocks can all pool an axis of `size`, by default the clip's samples."""
        size = size or self.samples
        return sum(
            convnet.remaining(size, depth=d, pool=pool, unpooled=0) > 0 for d in range(1, 21)
        )

    def sweep(
        self,
        arm: str,
        changes: Mapping[str, Any] | None = None,
        *,
        size: int | None = None,
        laptop: Sequence[int] = (-1, 0),
        at_least: int = 0,
        **tags: Any,
    ) -> list[Cell]:
        """Returns an arm's cells over depth.

        Args:
            size: For a spectrogram, the length of its shorter axis.
            laptop: The laptop size's depths, counted from the deepest that pools in every block.
            at_least: The full size goes from 2 to three blocks past that depth, or on to this.
        """
        changes = dict(changes or {})
        pool = changes.get("model.pool", self.config.model.pool)
        deepest = self.deepest(pool, size)
        if self.depth:
            depths = [self.depth]
        elif self.full:  # But for shallow ones that would hand the dense layer too long a clip.
            grid = range(2, max(deepest + 3, at_least) + 1)
            window = pool**2 if size else pool
            depths = [d for d in grid if 64 * 10 * d * self.samples / window**d < MAX_PARAMS]
        else:
            depths = sorted({max(deepest + offset, 2) for offset in laptop})
        return [Cell(arm, changes | {"model.depth": depth}, tags) for depth in depths]
