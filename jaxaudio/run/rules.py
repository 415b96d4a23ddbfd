"""Fills in what a recipe leaves to the data, from its rates, lengths and number of clips alone."""

import math

import numpy as np
import pandas as pd
from ml_collections import ConfigDict, FrozenConfigDict

from jaxaudio.data import dataset, windows
from jaxaudio.errors import UserError
from jaxaudio.run import networks

MAX_SAMPLES = 2**27  # 46 minutes at 48 kHz.
_LONGEST_S, _LONGEST_SAMPLES, _SHORTEST_SAMPLES = 5.0, 2**18, 1024
_LEAST_SAMPLES = 16
_MOST_PADDING = (
    100  # Times the longest recording. More is a slip, such as milliseconds for seconds.
)
_ALWAYS_SANE_S = 60
_MOST_OVERLAP = 1000
_POINT_WINDOW_S = 1.0  # For annotations that have no length.
_LEAST_FRAMES = 64
_MOST_FRAMES = 448
_MOST_WINDOW_FRAMES = 256  # Of a window that is cut from annotations.
_CROP_FRAMES = 128
_SHORT_SAMPLES = 4096  # A shorter clip has fewer frames, and not a finer hop.
_DENSE_WINDOWS, _MOST_WINDOWS = 20_000, 200_000
_AT_CLIPS = 300  # So many get `train.updates`.
_MOST_GROWTH = 4  # No number of clips gets more than so many times that.
_LEAST_EPOCHS = 3


def follow_data(config: FrozenConfigDict, clips: pd.DataFrame) -> tuple[FrozenConfigDict, int]:
    """Fills in all but the number of epochs. Also returns the clip length in samples."""
    resolved = ConfigDict(config)
    data, annotated = resolved.data, "annotated" in clips
    rate = data.sample_rate = data.sample_rate or dataset.natural_rate(clips)
    # Where only low frequencies matter, everything lasts so many times more samples.
    slowness = max(rate / 2 / (resolved.frontend.get("high_hz") or rate / 2), 1)
    longest = min(_LONGEST_S, _LONGEST_SAMPLES * slowness / rate)
    if data.clip_seconds:
        seconds = data.clip_seconds
    elif annotated:
        seconds = min(_event_seconds(clips, _SHORTEST_SAMPLES * slowness / rate), longest)
    else:
        seconds = min(dataset.natural_seconds(clips), longest if data.cover else math.inf)
    samples = max(round(seconds * rate), 1)
    if data.most_samples and not data.clip_seconds:
        samples = min(samples, data.most_samples)
    _check_lengths(data, samples, clips)

    cut = annotated or bool(data.hop_seconds)

    def hop(least_frames: int) -> int:
        most = 256 if rate / slowness < 32_000 else 512  # Or low sounds would share one band.
        usual = np.clip(
            samples / least_frames, _SHORT_SAMPLES / least_frames * slowness, most * slowness
        )
        return int(max(usual, samples / (_MOST_WINDOW_FRAMES if cut else _MOST_FRAMES)))

    # The ear gains from more frames of a short clip, but windows are too many for that.
    ears_hop = hop(_LEAST_FRAMES if cut else 2 * _LEAST_FRAMES)
    frontend = resolved.frontend
    if frontend.name in networks.BUILT_IN["frontend"] and frontend.get("hop", 0) is None:
        frontend.hop = ears_hop if frontend.name == "ear" else hop(_LEAST_FRAMES)
    if resolved.ear.file and resolved.ear.hop is None:
        resolved.ear.hop = ears_hop
    if "crop" in resolved.augment and resolved.augment.crop.get("frames", 0) is None:
        # A window's label says what is in just that window, so it must be seen whole.
        resolved.augment.crop.frames = MAX_SAMPLES if cut else _CROP_FRAMES
    if "excerpt" in resolved.augment and not resolved.augment.excerpt.amounts:
        frames = MAX_SAMPLES if cut else 1.25 * _CROP_FRAMES * resolved.frontend.get("hop", 256)
        resolved.augment.excerpt.amounts = (float(min(frames, samples)),)
    if data.clip_seconds is None:
        samples = networks.long_enough(FrozenConfigDict(resolved), samples)
    data.clip_seconds = seconds = samples / rate
    if annotated and not data.hop_seconds:
        sparse = windows.recorded_seconds(clips) / _DENSE_WINDOWS
        data.hop_seconds = max(round(np.clip(sparse, seconds / 4, seconds) * rate), 1) / rate
    return FrozenConfigDict(resolved), samples


def epochs(config: FrozenConfigDict, train_clips: float, batch_size: int) -> int:
    """Returns enough epochs for `train.updates` on 300 clips.

    Four times the clips get twice as many updates.
    """
    hop_s, seconds = config.data.hop_seconds, config.data.clip_seconds
    distinct = train_clips * min((hop_s or seconds) / seconds, 1)  # Overlap is no new sound.
    total = config.train.updates * min(math.sqrt(distinct / _AT_CLIPS), _MOST_GROWTH)
    return max(round(total / math.ceil(train_clips / batch_size)), _LEAST_EPOCHS)


def _check_lengths(data: ConfigDict, samples: int, clips: pd.DataFrame) -> None:
    """Refuses lengths that are each in range, but make no sense together or for these clips."""
    rate, seconds = data.sample_rate, samples / data.sample_rate
    if samples > MAX_SAMPLES or (data.clip_seconds and samples < _LEAST_SAMPLES):
        raise UserError(
            f"A clip of {seconds:g} s at {rate} Hz has {samples:,} samples; the limits are "
            f"{_LEAST_SAMPLES} and {MAX_SAMPLES:,}. Change config.data.clip_seconds or "
            "config.data.sample_rate."
        )
    longest = (clips.frames / clips.sample_rate).max()
    if seconds > max(_MOST_PADDING * longest, _ALWAYS_SANE_S):
        raise UserError(
            f"config.data.clip_seconds is {seconds:g}, but the longest recording lasts {longest:g} "
            "s. Lower it."
        )
    if data.hop_seconds and seconds > _MOST_OVERLAP * data.hop_seconds:
        raise UserError(
            f"config.data.hop_seconds is {data.hop_seconds:g}, so each sample would be in over "
            f"{_MOST_OVERLAP} windows of {seconds:g} s. Raise it."
        )


def _event_seconds(clips: pd.DataFrame, shortest: float) -> float:
    """Returns an annotation's median length, or less if windows that long would join repeats."""
    events = clips[(clips.sounds.map(len) > 0) & (clips.stop - clips.start > 1)]
    usual = float(dataset.durations(events).median()) if len(events) else _POINT_WINDOW_S
    before = (
        events.sort_values("start").groupby(["file_digest", "label"])[["start", "stop"]].shift()
    )
    periods = ((events.start - before.start) / events.sample_rate)[events.start.ge(before.stop)]
    if len(periods) >= 10:
        usual = float(np.clip(0.6 * periods.quantile(0.1), usual / 3, usual))
    return max(usual, shortest, windows.recorded_seconds(clips) / _MOST_WINDOWS)
