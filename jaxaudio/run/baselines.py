"""The cheap alternative that a network must beat: MFCC statistics and a classical classifier."""

import warnings
from typing import Any

import jax
import numpy as np
import pandas as pd
import scipy.fft
from jaxtyping import Array, Float
from sklearn.dummy import DummyClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GroupKFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from jaxaudio import parallel
from jaxaudio.augment import waveform
from jaxaudio.dsp import spectral
from jaxaudio.frontends import warped
from jaxaudio.run.job import Job

_COEFFICIENTS, _BANDS = 20, 64
_MOST_CLIPS = 3000  # An SVM's time grows with their square.


def statistics(wave: waveform.Wave, sample_rate: int) -> Float[Array, " statistics"]:
    """Returns each MFCC's mean, SD, least and most, and the SD of its change.

    Padding does not count.
    """
    n_fft = min(waveform.window(sample_rate) // 2, 2048, 2 ** max(len(wave).bit_length() - 2, 3))
    power = spectral.mel_spectrogram(
        wave, sample_rate=sample_rate, n_fft=n_fft, hop=n_fft // 2, bands=_BANDS
    )
    cosines = scipy.fft.dct(np.eye(_BANDS, dtype=np.float32), norm="ortho")[:, :_COEFFICIENTS]
    return warped.course_statistics(spectral.power_to_db(power) @ cosines, power.any(axis=1))


def mfcc(job: Job) -> pd.DataFrame:
    """Returns `fold`, `clip` and `predicted` for every test clip."""
    jitted = jax.jit(statistics, static_argnums=1)
    examples = job.examples
    own = examples.of(np.arange(len(job.clips)))
    rows = parallel.each(
        lambda i: np.asarray(jitted(examples.waves[i], job.config.data.sample_rate)), own
    )
    by_piece = pd.DataFrame(np.stack([*rows]) * examples.shares[own, None])
    x, y = by_piece.groupby(examples.owners[own]).sum().to_numpy(), job.clips.label.to_numpy(str)
    tables = []
    for fold in job.folds:
        train = np.random.default_rng(0).permutation(fold.train)[:_MOST_CLIPS]
        best = _choose(x[train], y[train], job.clips.group.to_numpy()[train])
        said = best.predict(x[fold.test])
        tables.append(pd.DataFrame({"fold": fold.name, "clip": fold.test, "predicted": said}))
    return pd.concat(tables, ignore_index=True)


def _choose(x: np.ndarray, y: np.ndarray, groups: np.ndarray) -> Any:
    """Picks an SVM or logistic regression, whichever does better across the training groups."""
    if len(set(y)) < 2:
        return DummyClassifier().fit(x, y)
    candidates = [
        make_pipeline(StandardScaler(), last) for last in (SVC(C=10), LogisticRegression())
    ]
    count = min(3, len(set(groups)))
    inner = GroupKFold(count).split(x, y, groups) if count > 1 else []
    folds = [(train, test) for train, test in inner if len(set(y[train])) > 1]
    with warnings.catch_warnings(action="ignore"):  # Of fits that stop short of converging.
        scores = [cross_val_score(c, x, y, cv=folds).mean() if folds else 0 for c in candidates]
        return candidates[np.argmax(scores)].fit(x, y)
