"""Measures stability and covering numbers at each stage of a network, on training clips."""

import functools
import itertools
from collections.abc import Callable, Iterator
from typing import Any

import jax
import numpy as np
import pandas as pd
from jaxtyping import Float, Int, Shaped
from ml_collections import FrozenConfigDict

from jaxaudio.augment import steps
from jaxaudio.diagnostics import covering, layers, stability
from jaxaudio.errors import UserError
from jaxaudio.run import augmentation, networks
from jaxaudio.run.config import change
from jaxaudio.run.job import Job

Waves = Float[np.ndarray, "clips samples"]
Trace = Callable[[Any], layers.Stages]

_CLIPS, _LEAST_CLIPS, _COPIES = 64, 8, 4


def sample(job: Job, fold: int = 0) -> Int[np.ndarray, " clips"]:
    """Picks up to 64 of a fold's training clips that are not silent, from each class in turn."""
    clips = job.clips.iloc[job.folds[fold].train].sample(frac=1, random_state=0)
    turns = clips.groupby("label").cumcount().sort_values(kind="stable")
    sounding = (clip for clip in turns.index if job.examples.waves[clip].any())
    return np.sort([*itertools.islice(sounding, _CLIPS)]).astype(int)


def measure(job: Job, fold: int, variables: Any) -> dict[str, pd.DataFrame]:
    """Returns the tables `stability` and `covering`, for a network that was trained on `fold`."""
    chosen = sample(job, fold)
    waves, labels = job.examples.waves[chosen], job.clips.label.to_numpy()[chosen]
    if len(chosen) < _LEAST_CLIPS or len(set(labels)) < 2:
        raise UserError(
            f"{job.name} has too few training clips with sound in them to measure distances. It "
            f"takes {_LEAST_CLIPS}, of two classes or more."
        )
    classifier = networks.classifier(job.config, len(job.classes))
    trace = layers.tracer(networks.frontend(job.config), classifier, variables)
    before = trace(waves)
    tables = [
        covering.ratios(before[stage], copies).assign(augmentation=name, stage=stage)
        for name in augmentation.known(job.config)
        if augmentation.keeps_a_wave(job.config, name)
        for stage, copies in trace(_copies(job.config, name, waves)).items()
    ]
    rows = _stability(trace, waves, labels, job.config.data.sample_rate)
    return {"stability": pd.DataFrame(rows), "covering": pd.concat(tables, ignore_index=True)}


def covering_ratio(config: FrozenConfigDict, name: str, waves: Waves) -> float:
    """Returns an augmentation's headline ratio after the front end, which needs no training."""
    trace = layers.tracer(networks.frontend(config))
    originals, copies = ([*trace(w).values()][-1] for w in (waves, _copies(config, name, waves)))
    return float(covering.ratios(originals, copies).query("headline").ratio.mean())


def _stability(
    trace: Trace,
    waves: Waves,
    labels: Shaped[np.ndarray, " clips"],
    sample_rate: int,
) -> Iterator[dict[str, Any]]:
    norms = np.linalg.norm(waves, axis=1)
    keys = jax.device_get(jax.random.split(jax.random.PRNGKey(0), len(waves)))
    signs = np.resize([1.0, -1.0], len(waves))  # Half the clips go each way.
    for name, (unit, amounts, apply) in stability.changes(sample_rate, waves.shape[1]).items():
        jitted = jax.jit(apply)
        # Not the clips themselves: even a pitch shift of nothing takes the top off their band.
        before = trace(map(jitted, keys, waves, 0 * signs))
        answers = before[layers.OUTPUT].argmax(axis=1)
        apart = {stage: stability.class_distance(x, labels) for stage, x in before.items()}
        for amount in amounts:
            after = trace(map(jitted, keys, waves, amount * signs))
            flipped = (after[layers.OUTPUT].argmax(axis=1) != answers).mean()
            for stage, x in before.items():
                found = stability.measure(
                    x, after[stage], amount=amount, norms=norms, between_classes=apart[stage]
                )
                row = {"change": name, "amount": amount, "unit": unit, "stage": stage}
                yield row | found | {"flipped": flipped}


def _copies(config: FrozenConfigDict, name: str, waves: Waves) -> Iterator[Any]:
    """Returns a few draws of one augmentation for each clip."""
    always = {
        "augment.online": name,
        f"augment.{name}.probability": 1.0,
        f"augment.{name}.classes": "",
    }
    augment = jax.jit(functools.partial(steps.alone, augmentation.online(change(config, always))))
    keys = jax.device_get(jax.random.split(jax.random.PRNGKey(0), _COPIES * len(waves)))
    return (augment(key, waves[i % len(waves)]) for i, key in enumerate(keys))
