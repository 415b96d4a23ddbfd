"""Gets everything that a run needs, and raises every `UserError` that it can, before training."""

import dataclasses
import functools
import hashlib
import itertools
import math
from collections.abc import Iterable
from pathlib import Path

import flax.linen as nn
import numpy as np
import pandas as pd
from jaxtyping import Bool, Int
from ml_collections import FrozenConfigDict

from jaxaudio import tasks
from jaxaudio.augment import steps
from jaxaudio.data import dataset, examples, labels, splits
from jaxaudio.data.examples import UNLABELLED, Examples
from jaxaudio.errors import UserError
from jaxaudio.frontends import ear, pretrained
from jaxaudio.models import Linear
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
from jaxaudio.run.learning import Clips, Lesson
from jaxaudio.run.other_audio import OtherAudio
from jaxaudio.storage import code, files


@dataclasses.dataclass(frozen=True)
class Job:
    """A run that is ready to train.

    Attributes:
        name: The data's name.
        source: Where the data were read.
        fingerprint: Changes with the audio, the labels, the folds, or the user's own code.
        config: The recipe, with all that follows the data filled in.
        clips: The measured listing, with `group` numbering the groups that splits keep whole.
        examples: The clips as waves, and any unlabelled audio.
        classes: In the order of the network's outputs.
        rule: How the folds were made, in words.
        notes: What the user should know about how the data were used.
        copies: Each adds an augmented copy of every training clip.
        fixed: The front end, unless that learns and so is part of the lesson's model.
        shape: Of what `fixed` makes of a clip.
        weights: How many the network has.
        network: If the front end is pretrained, a `file` that always finds it, and its `sha256`.
        ears: The digest of each ear's weights, by the config's key that names them.
    """

    name: str
    source: Path
    fingerprint: str
    config: FrozenConfigDict
    clips: pd.DataFrame
    examples: Examples
    classes: list[str]
    folds: list[splits.Fold]
    rule: str
    notes: list[str]
    copies: list[tuple[steps.Step, ...]]
    fixed: nn.Module
    shape: tuple[int, ...]
    lesson: Lesson
    weights: int
    network: dict[str, str] | None
    ears: dict[str, str]

    @functools.cached_property
    def labels(self) -> Int[np.ndarray, " clips"]:
        """Each clip's row in the lesson's `targets`. Unless multi-label, that is its class."""
        return pd.factorize(self.clips.label, sort=True)[0].astype(np.int32)

    @functools.cached_property
    def truth(self) -> Bool[np.ndarray, "clips classes"]:
        assert self.lesson.targets is not None
        return self.lesson.targets[self.labels] > 0

    @functools.cached_property
    def wave_folds(self) -> list[splits.Fold]:
        """The folds as rows of `examples`, and not of `clips`."""
        return [splits.Fold(fold.name, *map(self.examples.of, fold[1:])) for fold in self.folds]

    def as_clips(self) -> Clips:
        """Returns the examples as training takes them, but with no features yet."""
        examples = self.examples
        return Clips(None, self.labels[examples.owners], examples.waves, examples.shares)

    def unlabelled(self, fold: splits.Fold) -> Int[np.ndarray, " _"]:
        """Returns the waves that a fold may hear unlabelled: all but its held-out groups'."""
        groups = self.clips.group.to_numpy()
        held_out = np.isin(groups, groups[np.concatenate([fold.validation, fold.test])])
        return self.examples.of(np.append(np.flatnonzero(~held_out), UNLABELLED))

    @property
    def replicas(self) -> list[tuple[int, int]]:
        """Every pair of a seed and an index into `folds`."""
        seeds = range(self.config.first_seed, self.config.first_seed + self.config.num_seeds)
        return list(itertools.product(seeds, range(len(self.folds))))


def prepare(config: FrozenConfigDict, corpus: dataset.Corpus, like: Job | None = None) -> Job:
    """Returns a job on the corpus. It holds out the same recordings as one that it is `like`."""
    corpus = corpus.on_channel(config.data.channel)
    config, samples = rules.follow_data(config, corpus.clips)
    config, network = _with_located_network(config)
    config, ears = with_located_ears(config)
    heard = examples_of(config, corpus, config.data.hop_seconds)
    classes = _classes(heard.corpus)
    others = OtherAudio(config, corpus)

    # All that can be refused without the data's audio comes first.
    sounds = {
        name: others.sample(f"augment.{name}.folder", folder, samples)
        for name, folder in augmentation.folders(config).items()
    }
    fixed, shape, model = networks.stages(config, samples, len(classes))
    size = plan.checked_size(model, shape)
    _check_can_learn(config, model)
    if joined := networks.joined_ear(config):
        networks.shape_of(joined, samples, "ear")
    copies = augmentation.copies(config, samples, classes, sounds)
    augmentation.online(config, classes, sounds)
    batch_size = min(config.train.batch_size, (1 + len(copies)) * len(heard.table))

    if config.data.unlabelled and config.train.pretrain_epochs:
        heard = heard.with_unlabelled(others.pieces("data.unlabelled", config.data.unlabelled))
    remarks = heard.corpus.notes + others.notes + notes.about(config, heard)
    clips, made = _split(config, heard, like)

    count = (1 + len(copies)) * np.mean([len(heard.of(fold.train)) for fold in made.folds])
    if config.train.optimizer == optimizers.EXACT:
        config = change(config, {"train.epochs": 1})
    elif config.train.epochs is None:
        config = change(config, {"train.epochs": rules.epochs(config, float(count), batch_size)})
    train, task = config.train, tasks.of(labels.is_multi(clips))
    updates = train.epochs * math.ceil(count / batch_size)
    lesson = Lesson(
        model,
        optimizers.maker(config, steps=updates, last_layer=size.last_layer),
        train.epochs,
        batch_size,
        micro_batch=batch_size,
        targets=task.targets([*clips.groupby("label").sounds.first()], classes),
        task=task,
        loss=names.resolve(train.loss, "train.loss") if train.loss else None,
        augmentations=functools.partial(augmentation.online, config, classes, sounds),
        frontend=fixed,
        dtype=train.dtype,
        decay=train.decay,
        unlabelled_epochs=train.pretrain_epochs,
    )
    lesson = plan.with_micro_batch(lesson, size, shape, samples, hyperparameters.of(config))
    plan.rehearse(lesson, hyperparameters.of(config))
    other_files = [*([network["sha256"]] if network else []), *others.digests, *ears.values()]
    return Job(
        name=corpus.name,
        source=corpus.source,
        fingerprint=_fingerprint(config, heard.corpus, made.folds, other_files),
        config=config,
        clips=clips,
        examples=heard,
        classes=classes,
        folds=made.folds,
        rule=made.rule,
        notes=remarks + made.notes,
        copies=copies,
        fixed=fixed,
        shape=shape,
        lesson=lesson,
        weights=size.weights,
        network=network,
        ears=ears,
    )


def examples_of(config: FrozenConfigDict, corpus: dataset.Corpus, hop_s: float | None) -> Examples:
    """Cuts a corpus as a config's networks hear it: into windows so far apart, if that is given."""
    return examples.cut(
        corpus,
        sample_rate=config.data.sample_rate,
        seconds=config.data.clip_seconds,
        cover=config.data.cover,
        hop_s=hop_s,
        by_overlap=config.data.by_overlap,
    )


def _with_located_network(
    config: FrozenConfigDict,
) -> tuple[FrozenConfigDict, dict[str, str] | None]:
    if config.frontend.name != "pretrained":
        return config, None
    file = pretrained.locate(config.frontend.get("file", ""))
    network = {"file": pretrained.pinned(config.frontend.file), "sha256": files.digest(file)}
    if not config.frontend.file.startswith(pretrained.HUB):  # To be found from anywhere.
        config = change(config, {"frontend.file": str(file.resolve())})
    return config, network


def with_located_ears(config: FrozenConfigDict) -> tuple[FrozenConfigDict, dict[str, str]]:
    """Returns the config with whole paths for the user's own ears, and each ear's digest."""
    named = networks.ear_files(config)
    paths = {key: ear.locate(name) for key, name in named.items()}
    own = {key: str(paths[key].resolve()) for key, name in named.items() if name not in ear.SHIPPED}
    return change(config, named | own), {key: files.digest(path) for key, path in paths.items()}


def _classes(corpus: dataset.Corpus) -> list[str]:
    if corpus.clips.label.nunique() < 2:
        remedy = (
            "To tell its intervals from the rest of the recordings, set config.data.hop_seconds."
            if "start_s" in corpus.clips
            else "To find its calls in recordings, add --background and a folder of those. To tell "
            "classes apart, give a folder that holds a folder for each. If these are whole "
            "recordings, put tables of annotations beside them."
        )
        label = corpus.clips.label.iloc[0]
        raise UserError(f"{corpus.source} has only one class, {label!r}. {remedy}")
    return sorted(set(labels.by_class(corpus.clips)))


def _check_can_learn(config: FrozenConfigDict, model: nn.Module) -> None:
    train = config.train
    is_plain = not (config.augment.online or train.loss or train.pretrain_epochs)
    if train.optimizer == optimizers.EXACT and not (type(model) is Linear and is_plain):
        raise UserError(
            "config.train.optimizer=exact needs config.model.name=linear on a fixed front end, and "
            "takes no online augmentation, pre-training or other loss. Use adam for those."
        )
    first = model.frontend if isinstance(model, Learned) else model
    if config.train.pretrain_epochs and not hasattr(first, "unlabelled_loss"):
        raise UserError(
            "config.train.pretrain_epochs needs an autoencoder. Try --config=autoencoder."
        )


def _split(
    config: FrozenConfigDict, heard: Examples, like: Job | None
) -> tuple[pd.DataFrame, splits.Splits]:
    """Returns the clips with the groups that must stay whole, and the folds that keep them so."""
    clips = heard.clips
    unit = "group" if "group" in clips else "file"
    # All-silent files are alike without having anything in common.
    same_file = clips.file_digest.map(heard.corpus.originals()).where(clips.sound.notna())
    clips = clips.assign(group=dataset.connect(clips[unit], clips.file, same_file, clips.sound))
    made = splits.make(
        clips,
        num_folds=config.data.num_folds,
        validation_fraction=config.data.validation_fraction,
        train_fraction=config.data.train_fraction,
        clips_per_class=config.data.clips_per_class,
        windows=heard.are_windows,
        like=(like.clips, like.folds) if like else None,
    )
    return clips, made._replace(rule=f"{made.rule}, with no {unit} on two sides")


def _fingerprint(
    config: FrozenConfigDict,
    corpus: dataset.Corpus,
    folds: list[splits.Fold],
    other_files: Iterable[str],
) -> str:
    sides = [[side.tolist() for side in fold[1:]] for fold in folds]
    digests = [*map(code.digest, own_code.names(config)), *other_files]
    return hashlib.sha256(ascii((corpus.fingerprint, sides, digests)).encode()).hexdigest()
