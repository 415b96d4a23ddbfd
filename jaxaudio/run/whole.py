"""What `train` does: it makes a classifier of clips, a detector, or both, as the data call for."""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from ml_collections import FrozenConfigDict

from jaxaudio.data import dataset, labels
from jaxaudio.errors import UserError
from jaxaudio.run import config as configs
from jaxaudio.run import detecting, fit, job, manifest, rules
from jaxaudio.storage import detectors, runs

_OF_A_CLASSIFIER = ("frontend.", "model.", "augment.", "train.", "ear.", "data.")
_OF_BOTH = ("low_hz", "high_hz", "sample_rate", "clip_seconds", "channel", "num_folds")


def train(
    config: FrozenConfigDict,
    corpus: dataset.Corpus,
    workdir: Path,
    background: Sequence[Path] = (),
    say: Callable[[str], object] = lambda _: None,
) -> None:
    """Starts or resumes the run in `workdir`, or finds it finished.

    Once the data have been accepted, it will `say` how they were read.
    """
    is_annotated = dataset.is_annotated(corpus.rows)
    animals = {sound for sounds in corpus.clips.sounds for sound in sounds}
    has_background = bool(background) or (corpus.clips.label == labels.BACKGROUND).any()
    has_background |= dataset.is_reviewed(corpus.rows).any()
    work: Callable[[], object]
    if not config.detector.ear or config.data.hop_seconds:
        if background or is_annotated.nunique() > 1:
            what = "--background is" if background else "Clips and annotations together are"
            raise UserError(
                f"{what} for a detector, and this config trains none. Use the default config, "
                "without config.data.hop_seconds."
            )
        work = functools.partial(fit.fit, job.prepare(config, corpus), workdir)
    elif is_annotated.any() or (len(animals) == 1 and has_background):
        corpus = corpus.on_channel(config.data.channel)
        work = functools.partial(
            _fit_alone, *_plan_alone(config, corpus, background), corpus, workdir
        )
    else:
        ready = job.prepare(config, corpus)
        plan = detecting.plan(ready.config, config, _in_its_folds(ready), background)
        work = functools.partial(
            fit.fit, ready, workdir, dataclasses.replace(plan, rule=ready.rule)
        )
    say(corpus.notes[0])
    work()


def _in_its_folds(ready: job.Job) -> pd.DataFrame:
    """Returns a classifier's clips, for a detector that holds out the same ones."""
    if "fold" in ready.clips or "split" in ready.clips:
        return ready.clips
    names = np.empty(len(ready.clips), object)
    for fold in ready.folds:
        names[fold.test] = fold.name
    return ready.clips.assign(fold=names)


def _plan_alone(
    asked: FrozenConfigDict, corpus: dataset.Corpus, background: Sequence[Path]
) -> tuple[detecting.Plan, dict[str, Any]]:
    """Returns the plan of a run that has only a detector, and its manifest."""
    config, ears = job.with_located_ears(rules.follow_data(asked, corpus.clips)[0])
    rows = corpus.rows
    same_file = rows.file_digest.map(corpus.originals())
    rows = rows.assign(group=dataset.connect(rows.get("group", rows.file), rows.file, same_file))
    plan = detecting.plan(config, asked, rows, background)
    return plan, manifest.of_detector(plan, corpus, ears, _unused(asked))


def _fit_alone(
    plan: detecting.Plan, about: dict[str, Any], corpus: dataset.Corpus, workdir: Path
) -> None:
    with manifest.claim(workdir, about):
        if not runs.is_finished(workdir):
            tables, arrays = detecting.contents(plan)
            learned = {*tables[detectors.named("data")].file_digest}
            prints = {digest: own for digest, own in corpus.prints().items() if digest in learned}
            runs.finish(workdir, tables, prints=prints, **arrays)


def _unused(asked: FrozenConfigDict) -> list[str]:
    """Returns a note if the config changes what only a classifier has."""
    usual, own = (configs.flatten(each.to_dict()) for each in (configs.load("default"), asked))
    changed = [
        f"config.{key}"
        for key, value in own.items()
        if key.startswith(_OF_A_CLASSIFIER)
        and not key.endswith(_OF_BOTH)
        and value != usual.get(key)
    ]
    note = (
        f"These are for a classifier, and made no difference: {', '.join(changed)}. To train "
        "one on these data, add --config=scratch."
    )
    return [note] if changed else []
