"""Gets everything that a run needs, and raises every `UserError` that it can, before training."""

import dataclasses
import functools
import hashlib
import itertools
from pathlib import Path

import flax.linen as nn
import numpy as np
import pandas as pd
from jaxtyping import Float, Int
from ml_collections import ConfigDict, FrozenConfigDict

from jaxaudio import models
from jaxaudio.augment import policy
from jaxaudio.config import own_code
from jaxaudio.data import dataset, splits
from jaxaudio.errors import UserError
from jaxaudio.train import plan
from jaxaudio.train.replica import Trainer

_MAX_SAMPLES = 2**27  # 46 minutes at 48 kHz.


@dataclasses.dataclass(frozen=True)
class Job:
    """A run that is ready to train.

    Attributes:
        name: The data's name.
        source: Where the data were read.
        fingerprint: Changes with the audio, the labels, the folds, or the user's own code.
        config: The recipe, with the clip length and sample rate filled in.
        clips: The measured listing, with `group` numbering the groups that splits keep whole.
        classes: The labels, in the order of the network's outputs.
        rule: How the folds were made, in words.
        notes: What the user should know about how the data were used.
        copies: Each adds an augmented copy of every training clip.
        fixed: The front end, unless that learns and so is part of the trainer's model.
        shape: Of what `fixed` makes of a clip.
    """

    name: str
    source: Path
    fingerprint: str
    config: FrozenConfigDict
    clips: pd.DataFrame
    waves: Float[np.ndarray, "clips samples"]
    classes: list[str]
    folds: list[splits.Fold]
    rule: str
    notes: list[str]
    copies: list[policy.Transform]
    fixed: nn.Module
    shape: tuple[int, ...]
    trainer: Trainer

    @functools.cached_property
    def labels(self) -> Int[np.ndarray, " clips"]:
        """Each clip's place in `classes`."""
        return np.searchsorted(self.classes, self.clips.label.tolist()).astype(np.int32)

    @property
    def replicas(self) -> list[tuple[int, int]]:
        """Every pair of a seed and an index into `folds`."""
        seeds = range(self.config.first_seed, self.config.first_seed + self.config.num_seeds)
        return list(itertools.product(seeds, range(len(self.folds))))


def prepare(config: FrozenConfigDict, corpus: dataset.Corpus) -> Job:
    config, samples = _follow_data(config, corpus.clips)
    if config.data.hop_seconds:
        corpus = corpus.windows(config.data.clip_seconds, config.data.hop_seconds)
    clips, classes = corpus.clips, sorted(set(corpus.clips.label))
    if len(classes) < 2:
        raise UserError(
            f"{corpus.source} has only one class, {classes[0]!r}. Add clips of another. Or, to "
            "tell its intervals from the rest of their recordings, set config.data.hop_seconds."
        )
    fixed, shape, model = models.stages(config, samples, len(classes))
    copies, online = policy.copies(config, samples), policy.online(config, samples)
    trainer = plan.trainer(
        model,
        shape,
        epochs=config.train.epochs,
        batch_size=min(config.train.batch_size, (1 + len(copies)) * len(clips)),
        learning_rate=config.train.learning_rate,
        augment=plan.featurize(fixed, online) if online else None,
        dtype=config.train.dtype or "float32",
    )

    waves, sounds = corpus.decode(sample_rate=config.data.sample_rate, samples=samples)
    notes = corpus.notes + _notes(config, clips.assign(sound=sounds))
    unit = "group" if "group" in clips else "file"
    # All-silent files are alike without having anything in common.
    same_file = clips.file_digest.where(pd.notna(sounds))
    clips = clips.assign(group=dataset.connect(clips[unit], clips.file, same_file, sounds))
    made = splits.make(
        clips,
        num_folds=config.data.num_folds,
        validation_fraction=config.data.validation_fraction,
        train_fraction=config.data.train_fraction,
    )
    sides = [[side.tolist() for side in fold[1:]] for fold in made.folds]
    identity = ascii((corpus.fingerprint, sides, own_code(config)))
    return Job(
        name=corpus.name,
        source=corpus.source,
        fingerprint=hashlib.sha256(identity.encode()).hexdigest(),
        config=config,
        clips=clips,
        waves=waves,
        classes=classes,
        folds=made.folds,
        rule=f"{made.rule}, with no {unit} on two sides",
        notes=notes + made.notes,
        copies=copies,
        fixed=fixed,
        shape=shape,
        trainer=trainer,
    )


def _follow_data(config: FrozenConfigDict, clips: pd.DataFrame) -> tuple[FrozenConfigDict, int]:
    """Fills in the sample rate and clip length unless set. Also returns the length in samples."""
    resolved = ConfigDict(config)
    rate = resolved.data.sample_rate = config.data.sample_rate or dataset.natural_rate(clips)
    samples = max(round((config.data.clip_seconds or dataset.natural_seconds(clips)) * rate), 1)
    if samples > _MAX_SAMPLES:
        raise UserError(
            f"A clip of {samples / rate:g} s at {rate} Hz has {samples:,} samples; the limit is "
            f"{_MAX_SAMPLES:,}. Lower config.data.clip_seconds or config.data.sample_rate."
        )
    if config.data.clip_seconds is None:
        samples = plan.long_enough(FrozenConfigDict(resolved), samples)
    resolved.data.clip_seconds = samples / rate
    return FrozenConfigDict(resolved), samples


def _notes(config: FrozenConfigDict, clips: pd.DataFrame) -> list[str]:
    seconds = config.data.clip_seconds
    kinds = {
        f"Clips longer than {seconds:.3g} s, of which the loudest part is used": (
            dataset.durations(clips) > 1.01 * seconds
        ),
        "Clips that are wholly silent": clips.sound.isna(),
        "Clips that repeat another's audio, and so share its group": (
            clips.sound.notna() & clips.sound.duplicated()
        ),
        "Clips whose audio also has another label": (
            clips.groupby("sound").label.transform("nunique") > 1
        ),
    }
    notes = [
        f"{kind}: {found.sum()}, such as {clips.path[found].iloc[0]}."
        for kind, found in kinds.items()
        if found.any()
    ]
    rates = clips.groupby("label").sample_rate.median()
    if rates.min() < min(rates.max(), config.data.sample_rate):
        notes.append(
            "Classes were recorded at different sample rates, which can give them away. To rule "
            f"that out, set --config.data.sample_rate={rates.min():.0f}."
        )
    if not {"group", "fold", "split"} & {*clips}:
        notes.append(
            "Each file counts as independent. If several come from one animal or recording, the "
            "scores are too high: list them in a clips.csv with the columns path,label,group."
        )
    return notes
