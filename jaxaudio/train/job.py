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
from ml_collections import FrozenConfigDict

from jaxaudio import models
from jaxaudio.augment import policy
from jaxaudio.config import change
from jaxaudio.data import dataset, labels, measuring, splits, windows
from jaxaudio.errors import UserError
from jaxaudio.models import pretrained
from jaxaudio.storage import code, files
from jaxaudio.train import notes, own_code, plan, rules
from jaxaudio.train.trainer import Trainer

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
        fixed: The front end, unless that learns and so is part of the trainer's model.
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
    copies: list[tuple[policy.Step, ...]]
    fixed: nn.Module
    shape: tuple[int, ...]
    trainer: Trainer
    network: dict[str, str] | None

    @functools.cached_property
    def labels(self) -> Int[np.ndarray, " clips"]:
        """Each clip's row in the trainer's `targets`. Unless multi-label, that is its class."""
        return pd.factorize(self.clips.label, sort=True)[0].astype(np.int32)

    @functools.cached_property
    def shares(self) -> Float[np.ndarray, " waves"]:
        return shares(self.waves, self.owners)

    def waves_of(self, clips: Int[np.ndarray, " clips"]) -> Int[np.ndarray, " _"]:
        return np.flatnonzero(np.isin(self.owners, clips))

    def unlabelled(self, fold: splits.Fold) -> Int[np.ndarray, " _"]:
        """The waves that a fold may hear without their labels: all but its held-out groups'."""
        groups = self.clips.group.to_numpy()
        held_out = np.isin(groups, groups[np.concatenate([fold.validation, fold.test])])
        return self.waves_of(np.append(np.flatnonzero(~held_out), -1))

    @property
    def replicas(self) -> list[tuple[int, int]]:
        """Every pair of a seed and an index into `folds`."""
        seeds = range(self.config.first_seed, self.config.first_seed + self.config.num_seeds)
        return list(itertools.product(seeds, range(len(self.folds))))


def prepare(config: FrozenConfigDict, corpus: dataset.Corpus) -> Job:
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
    for name, folder in policy.folders(config).items():
        pieces, said = _other_audio(config, f"augment.{name}.folder", folder, given)
        other_notes += said
        others += sorted(set(pieces.file_digest))
        pieces = pieces.sample(min(len(pieces), _BACKGROUND_SAMPLES // samples + 1), random_state=0)
        sounds[name] = np.array(_decode(config, pieces, samples)[0])
    fixed, shape, model = models.stages(config, samples, len(classes))
    copies = policy.copies(config, samples, classes, sounds)
    trainer = plan.trainer(
        model,
        shape,
        epochs=config.train.epochs or 1,
        batch_size=min(config.train.batch_size, (1 + len(copies)) * len(clips)),
        learning_rate=config.train.learning_rate,
        optimizer=config.train.optimizer or "adam",
        steps=policy.online(config, classes, sounds),
        frontend=(fixed, samples),
        targets=targets(clips, classes, config.train.label_smoothing or 0.0),
        dtype=config.train.dtype or "float32",
        decay=bool(config.train.decay),
        balance=config.train.balance,
        pretraining=config.train.pretrain_epochs or 0,
        multi_label=labels.is_multi(clips),
    )

    pieces = as_pieces(config, clips)
    if config.data.unlabelled and trainer.pretraining:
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
    )
    if config.train.epochs is None:
        count = np.mean([pieces.owner.isin(fold.train).sum() for fold in made.folds])
        epochs = rules.epochs(config, float(count) * (1 + len(copies)), trainer.batch_size)
        config = change(config, {"train.epochs": epochs})
        trainer = dataclasses.replace(trainer, epochs=trainer.pretraining + epochs)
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
        trainer=trainer,
        network=network,
    )


def as_examples(config: FrozenConfigDict, corpus: dataset.Corpus) -> dataset.Corpus:
    """The corpus, or its windows if the config takes its rows as intervals."""
    data = config.data
    if not data.hop_seconds:
        return corpus
    return corpus.windows(data.clip_seconds, data.hop_seconds, bool(data.by_overlap))


def as_pieces(config: FrozenConfigDict, clips: pd.DataFrame) -> pd.DataFrame:
    """What to decode, and the `owner` of each."""
    if config.data.cover:
        return windows.pieces(clips, config.data.clip_seconds)
    return clips.assign(owner=range(len(clips)))


def shares(
    waves: Float[np.ndarray, "waves samples"], owners: Int[np.ndarray, " waves"]
) -> Float[np.ndarray, " waves"]:
    """How much of its clip each wave stands for. A louder piece is likelier to have the call."""
    several = pd.Series(owners).duplicated(keep=False) & (owners >= 0)
    weights = np.ones(len(owners))
    weights[several] = [np.sqrt(waves[i].std()) + 1e-9 for i in np.flatnonzero(several)]
    totals = pd.Series(weights).groupby(owners).transform("sum").where(several, 1.0)
    return (weights / totals).to_numpy(np.float32)


def clip_sounds(clips: pd.DataFrame, pieces: pd.DataFrame, digests: list[str | None]) -> pd.Series:
    """Each whole clip's digest, given those of the pieces."""
    sounds, later = (
        pd.Series(digests[: len(clips)], clips.index, object),
        pieces.owner[len(clips) :],
    )
    long = np.unique(later[later >= 0])
    sounds.iloc[long] = dataset.sounds(clips.iloc[long])
    return sounds


def targets(
    clips: pd.DataFrame, classes: list[str], smoothing: float = 0.0
) -> Float[np.ndarray, "labels classes"]:
    """What a network should answer to each label, in sorted order."""
    if not labels.is_multi(clips):
        return ((1 - smoothing) * np.eye(len(classes)) + smoothing / len(classes)).astype(
            np.float32
        )
    first = clips.drop_duplicates("label").sort_values("label")
    return np.array([np.isin(classes, sounds) for sounds in first.sounds], np.float32)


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
