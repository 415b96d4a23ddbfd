"""Gets everything that a run needs, and raises every `UserError` that it can, before training."""

import dataclasses
import functools
import hashlib
import itertools
import math
from collections.abc import Mapping
from pathlib import Path

import flax.linen as nn
import numpy as np
import pandas as pd
from jaxtyping import Float, Int
from ml_collections import FrozenConfigDict

from jaxaudio import tasks
from jaxaudio.augment import steps
from jaxaudio.data import dataset, labels, measuring, splits, windows
from jaxaudio.errors import UserError
from jaxaudio.frontends import pretrained
from jaxaudio.models.learned import Learned
from jaxaudio.run import (
    augmentation,
    hyperparameters,
    names,
    networks,
    notes,
    optimizers,
    own_code,
    plan,
    rules,
)
from jaxaudio.run.config import change
from jaxaudio.run.learning import Lesson
from jaxaudio.storage import code, files

_BACKGROUND_SAMPLES = 2**23  # They become a constant of the compiled program.


@dataclasses.dataclass(frozen=True)
class Job:
    """A run that is ready to train.

    Attributes:
        name: The data's name.
        source: Where the data were read.
        fingerprint: Changes with the audio, the labels, the folds, or the user's own code.
        config: The recipe, with all that follows the data filled in.
        clips: The measured listing, with `group` numbering the groups that splits keep whole.
        waves: The clips, or their first pieces; then their other pieces; then unlabelled audio.
        owners: The clip that each wave is of, or -1.
        classes: In the order of the network's outputs.
        rule: How the folds were made, in words.
        notes: What the user should know about how the data were used.
        copies: Each adds an augmented copy of every training clip.
        fixed: The front end, unless that learns and so is part of the lesson's model.
        shape: Of what `fixed` makes of a clip.
        network: If the front end is pretrained, a `file` that always finds it, and its `sha256`.
    """

    name: str
    source: Path
    fingerprint: str
    config: FrozenConfigDict
    clips: pd.DataFrame
    waves: Float[np.ndarray, "waves samples"]
    owners: Int[np.ndarray, " waves"]
    classes: list[str]
    folds: list[splits.Fold]
    rule: str
    notes: list[str]
    copies: list[tuple[steps.Step, ...]]
    fixed: nn.Module
    shape: tuple[int, ...]
    lesson: Lesson
    network: dict[str, str] | None

    @functools.cached_property
    def labels(self) -> Int[np.ndarray, " clips"]:
        """Each clip's row in the lesson's `targets`. Unless multi-label, that is its class."""
        return pd.factorize(self.clips.label, sort=True)[0].astype(np.int32)

    @functools.cached_property
    def shares(self) -> Float[np.ndarray, " waves"]:
        return shares(self.waves, self.owners)

    def waves_of(self, clips: Int[np.ndarray, " clips"]) -> Int[np.ndarray, " _"]:
        return np.flatnonzero(np.isin(self.owners, clips))

    def unlabelled(self, fold: splits.Fold) -> Int[np.ndarray, " _"]:
        """Returns the waves that a fold may hear unlabelled: all but its held-out groups'."""
        groups = self.clips.group.to_numpy()
        held_out = np.isin(groups, groups[np.concatenate([fold.validation, fold.test])])
        return self.waves_of(np.append(np.flatnonzero(~held_out), -1))

    @property
    def replicas(self) -> list[tuple[int, int]]:
        """Every pair of a seed and an index into `folds`."""
        seeds = range(self.config.first_seed, self.config.first_seed + self.config.num_seeds)
        return list(itertools.product(seeds, range(len(self.folds))))


def prepare(config: FrozenConfigDict, corpus: dataset.Corpus, like: Job | None = None) -> Job:
    """Returns a job on the corpus. It holds out the same recordings as one that it is `like`."""
    corpus = corpus.on_channel(config.data.channel)
    config, samples = rules.follow_data(config, corpus.clips)
    given, others = corpus.clips, []  # Digests of the other files that the config names.
    network, other_notes = None, []
    if config.frontend.name == "pretrained":
        file = pretrained.locate(config.frontend.get("file", ""))
        network = {"file": pretrained.pinned(config.frontend.file), "sha256": files.digest(file)}
        others.append(network["sha256"])
        if not config.frontend.file.startswith(pretrained.HUB):  # To be found from anywhere.
            config = change(config, {"frontend.file": str(file.resolve())})
    corpus = as_examples(config, corpus)
    clips, classes = corpus.clips, sorted(set(labels.by_class(corpus.clips)))
    if clips.label.nunique() < 2:
        raise UserError(
            f"{corpus.source} has only one class, {clips.label.iloc[0]!r}. Add clips of another, "
            "or give the folder that directly holds the class folders. Or, to tell intervals from "
            "the rest of their recordings, set config.data.hop_seconds."
        )

    sounds = {}
    for name, folder in augmentation.folders(config).items():
        pieces, said = _other_audio(config, f"augment.{name}.folder", folder, given)
        other_notes += said
        others += sorted(set(pieces.file_digest))
        pieces = pieces.sample(min(len(pieces), _BACKGROUND_SAMPLES // samples + 1), random_state=0)
        sounds[name] = np.array(_decode(config, pieces, samples)[0])
    fixed, shape, model = networks.stages(config, samples, len(classes))
    copies = augmentation.copies(config, samples, classes, sounds)
    pieces = as_pieces(config, clips)
    batch_size = min(config.train.batch_size, (1 + len(copies)) * len(pieces))
    size = plan.checked_size(model, shape)
    lesson = _lesson(config, clips, classes, sounds, fixed, model, batch_size)
    lesson = plan.with_micro_batch(lesson, size, shape, samples, hyperparameters.of(config))

    if config.data.unlabelled and config.train.pretrain_epochs:
        more, said = _other_audio(config, "data.unlabelled", config.data.unlabelled, given)
        other_notes += said
        others += sorted(set(more.file_digest))
        pieces = pd.concat([pieces, more.assign(owner=-1)], ignore_index=True)
    if len(pieces) == len(clips):
        waves, digests = corpus.decode(sample_rate=config.data.sample_rate, samples=samples)
    else:
        waves, digests = _decode(config, pieces, samples)
    clips = clips.assign(sound=clip_sounds(clips, pieces, digests))
    remarks = corpus.notes + other_notes + notes.about(config, clips)

    unit = "group" if "group" in clips else "file"
    # All-silent files are alike without having anything in common.
    same_file = clips.file_digest.where(clips.sound.notna())
    clips = clips.assign(group=dataset.connect(clips[unit], clips.file, same_file, clips.sound))
    made = splits.make(
        clips,
        num_folds=config.data.num_folds,
        validation_fraction=config.data.validation_fraction,
        train_fraction=config.data.train_fraction,
        windows=bool(config.data.hop_seconds),
        like=(like.clips, like.folds) if like else None,
    )
    count = float(np.mean([pieces.owner.isin(fold.train).sum() for fold in made.folds]))
    count *= 1 + len(copies)
    if config.train.epochs is None:
        config = change(config, {"train.epochs": rules.epochs(config, count, batch_size)})
    updates = config.train.epochs * math.ceil(count / batch_size)
    optimizer = optimizers.maker(config, steps=updates, last_layer=size.last_layer)
    lesson = dataclasses.replace(lesson, epochs=config.train.epochs, optimizer=optimizer)
    plan.rehearse(lesson, hyperparameters.of(config))
    sides = [[side.tolist() for side in fold[1:]] for fold in made.folds]
    identity = ascii(
        (corpus.fingerprint, sides, [*map(code.digest, own_code.names(config)), *others])
    )
    return Job(
        name=corpus.name,
        source=corpus.source,
        fingerprint=hashlib.sha256(identity.encode()).hexdigest(),
        config=config,
        clips=clips,
        waves=waves,
        owners=pieces.owner.to_numpy(),
        classes=classes,
        folds=made.folds,
        rule=f"{made.rule}, with no {unit} on two sides",
        notes=remarks + made.notes,
        copies=copies,
        fixed=fixed,
        shape=shape,
        lesson=lesson,
        network=network,
    )


def as_examples(config: FrozenConfigDict, corpus: dataset.Corpus) -> dataset.Corpus:
    """Returns the corpus, or its windows if the config takes its rows as intervals."""
    data = config.data
    if not data.hop_seconds:
        return corpus
    return corpus.windows(data.clip_seconds, data.hop_seconds, data.by_overlap)


def as_pieces(config: FrozenConfigDict, clips: pd.DataFrame) -> pd.DataFrame:
    """Returns what to decode, and the `owner` of each."""
    if config.data.cover:
        return windows.pieces(clips, config.data.clip_seconds)
    return clips.assign(owner=range(len(clips)))


def shares(
    waves: Float[np.ndarray, "waves samples"], owners: Int[np.ndarray, " waves"]
) -> Float[np.ndarray, " waves"]:
    """Returns how much of its clip each wave stands for.

    A louder piece is likelier to have the call.
    """
    several = pd.Series(owners).duplicated(keep=False) & (owners >= 0)
    weights = np.ones(len(owners))
    weights[several] = [np.sqrt(waves[i].std()) + 1e-9 for i in np.flatnonzero(several)]
    totals = pd.Series(weights).groupby(owners).transform("sum").where(several, 1.0)
    return (weights / totals).to_numpy(np.float32)


def clip_sounds(clips: pd.DataFrame, pieces: pd.DataFrame, digests: list[str | None]) -> pd.Series:
    """Returns each whole clip's digest, given those of the pieces."""
    sounds, later = (
        pd.Series(digests[: len(clips)], clips.index, object),
        pieces.owner[len(clips) :],
    )
    long = np.unique(later[later >= 0])
    sounds.iloc[long] = dataset.sounds(clips.iloc[long])
    return sounds


def _lesson(
    config: FrozenConfigDict,
    clips: pd.DataFrame,
    classes: list[str],
    sounds: Mapping[str, np.ndarray],
    fixed: nn.Module,
    model: nn.Module,
    batch_size: int,
) -> Lesson:
    """Returns the lesson, but for its length and its optimiser, which depend on the folds."""
    train, task = config.train, tasks.of(labels.is_multi(clips))
    if train.pretrain_epochs and not hasattr(
        model.frontend if isinstance(model, Learned) else model, "unlabelled_loss"
    ):
        raise UserError(
            "config.train.pretrain_epochs needs an autoencoder. Try --config=autoencoder."
        )
    augmentation.online(
        config, classes, sounds
    )  # Refuses a bad section before its numbers are read.
    return Lesson(
        model,
        optimizers.adam,
        epochs=1,
        batch_size=batch_size,
        micro_batch=batch_size,
        targets=task.targets(
            [*clips.drop_duplicates("label").sort_values("label").sounds], classes
        ),
        task=task,
        loss=names.resolve(train.loss, "train.loss") if train.loss else None,
        augmentations=functools.partial(augmentation.online, config, classes, sounds),
        frontend=fixed,
        dtype=train.dtype,
        decay=train.decay,
        unlabelled_epochs=train.pretrain_epochs,
    )


def _other_audio(
    config: FrozenConfigDict, key: str, folder: str, data: pd.DataFrame
) -> tuple[pd.DataFrame, list[str]]:
    """Returns pieces of the audio in a folder that the config names, and notes on that folder."""
    if not folder:
        raise UserError(f"config.{key} is not set. Give a folder of recordings.")
    found, said = measuring.unlabelled(Path(folder).expanduser())
    if len(shared := found.path[found.file_digest.isin(data.file_digest)]):
        raise UserError(
            f"{shared.iloc[0]} in config.{key} is also in the data, so networks would train on "
            "clips that they are tested on. Give a folder of other recordings."
        )
    return windows.pieces(found, config.data.clip_seconds), [f"In config.{key}: {s}" for s in said]


def _decode(
    config: FrozenConfigDict, pieces: pd.DataFrame, samples: int
) -> tuple[np.ndarray, list[str | None]]:
    return dataset.decode(pieces, sample_rate=config.data.sample_rate, samples=samples)
