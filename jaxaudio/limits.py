"""The range of every config value, so that a slip gets a quick refusal and not a crash."""

import functools
import numbers
import re
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

_HOUR_S = 3600
_MOST_HZ = 2_000_000
_MOST_SAMPLES = 2**27


class Range(NamedTuple):
    """The least and the most that a number may be, or each number of a list."""

    low: int | float
    high: int | float
    whole: bool = False

    def holds(self, value: Any) -> bool:
        kind = numbers.Integral if self.whole else numbers.Real
        each: Any = value if isinstance(value, tuple | list) else [value]
        return all(isinstance(x, kind) for x in each) and all(
            self.low <= x <= self.high for x in each
        )


_whole = functools.partial(Range, whole=True)
RANGES: dict[str, Range] = {
    "num_seeds": _whole(1, 10_000),
    "first_seed": _whole(0, 2**30),
    "data.clip_seconds": Range(1e-4, _HOUR_S),
    "data.sample_rate": _whole(100, _MOST_HZ),
    "data.channel": _whole(1, 999),
    "data.hop_seconds": Range(1e-4, _HOUR_S),
    "data.smoothing_seconds": Range(0, 600),
    "data.num_folds": _whole(2, 1000),
    "data.validation_fraction": Range(0, 0.5),
    "data.train_fraction": Range(1e-6, 1),
    "augment.probability": Range(0, 1),
    "frontend.n_fft": _whole(2, 2**16),
    "frontend.hop": _whole(1, 2**20),
    "frontend.bands": _whole(1, 4096),
    "frontend.low_hz": Range(0, _MOST_HZ / 2),
    "frontend.high_hz": Range(5, _MOST_HZ / 2),
    "frontend.bins_per_octave": _whole(1, 192),
    "frontend.time_constant_s": Range(1e-4, _HOUR_S),
    "frontend.octaves": _whole(1, 12),
    "frontend.exponent": Range(0.01, 2),
    "frontend.bases": _whole(1, 4096),
    "frontend.transpose": _whole(0, 1024),
    "frontend.shift": _whole(0, 4096),
    "frontend.layers": _whole(1, 2),
    "frontend.window": _whole(4, 2**16),
    "frontend.stride": _whole(1, 2**16),
    "frontend.second_window": _whole(2, 1024),
    "frontend.frames": _whole(1, 2**16),
    "frontend.mel_bands": _whole(1, 4096),
    "frontend.rate": _whole(100, _MOST_HZ),
    "frontend.seconds": Range(0.01, 60),
    "frontend.peak": Range(1e-3, 1),
    "model.depth": _whole(0, 32),
    "model.pool": _whole(1, 4096),
    "model.unpooled": _whole(0, 32),
    "model.filters": _whole(1, 4096),
    "model.dilated": _whole(0, 16),
    "model.width": _whole(1, 4096),
    "model.dropout": Range(0, 0.99),
    "model.size": _whole(1, 4096),
    "model.bases": _whole(1, 4096),
    "model.transpose": _whole(0, 1024),
    "model.shift": _whole(0, 4096),
    "model.power": _whole(1, 2),
    "train.updates": _whole(1, 1_000_000),
    "train.balance": Range(0, 1),
    "train.label_smoothing": Range(0, 0.49),
    "train.pretrain_epochs": _whole(0, 100_000),
    "train.epochs": _whole(1, 100_000),
    "train.batch_size": _whole(1, 65_536),
    "train.learning_rate": Range(0, 100),
}
CHOICES = {
    "train.dtype": ("float32", "bfloat16"),
    "train.optimizer": ("adam", "muon"),
    "model.head": ("flatten", "mean_max", "attention", "recurrent"),
    "model.form": ("reference", "matmul", "fused"),
}
# Of an augmentation's amounts, by its function.
AMOUNTS: dict[str, Range] = {
    **dict.fromkeys(["waveform:time", "waveform:speed", "image:crop"], Range(0.1, 10)),
    **dict.fromkeys(["waveform:uniform", "waveform:gaussian"], Range(0, 2**15)),
    **dict.fromkeys(["waveform:snr", "waveform:gain", "waveform:background"], Range(-120, 120)),
    **dict.fromkeys(["image:equalize", "image:floor"], Range(-200, 200)),
    **dict.fromkeys(["image:mask_time", "image:mask_bands", "mixing:between"], Range(0, 1)),
    "waveform:pitch": Range(-36, 36),
    "waveform:shift": Range(-1, 1),
    "waveform:excerpt": Range(1, _MOST_SAMPLES),
    "image:shift_bands": Range(-4096, 4096),
    "mixing:mixup": Range(1e-3, 1000),
}
AUGMENTATION_OPTIONS = {
    "probability": Range(0, 1),
    "unit": Range(0, 1),
    "frames": _whole(1, _MOST_SAMPLES),
}
_ANY_NUMBER = Range(-1e30, 1e30)


def problems(values: Mapping[str, Any], config: Mapping[str, Any]) -> Iterator[str]:
    """Yields a message for each of `values` that is out of range. Both are by dotted key."""
    for key, value in values.items():
        if value is None:
            continue
        if key in CHOICES and value not in CHOICES[key]:
            *rest, last = CHOICES[key]
            yield f"config.{key} is {value}. Use {', '.join(rest)} or {last}."
        elif (ends := range_of(key, config)) and not ends.holds(value):
            span = f"between {ends.low:.10g} and {ends.high:.10g}"
            yield f"config.{key} is {value}. Set it {span}{', in whole numbers' * ends.whole}."


def range_of(key: str, config: Mapping[str, Any]) -> Range | None:
    if key == "model.size" and config["model.name"] == "voice":  # There it is a word.
        return None
    if not (option := re.fullmatch(r"(augment\.\w+)\.(\w+)", key)):
        return RANGES.get(key)
    function = str(config.get(f"{option[1]}.function")).removeprefix("jaxaudio.augment.")
    if option[2] == "amounts":
        return AMOUNTS.get(function, _ANY_NUMBER)
    is_ours = function in AMOUNTS or option[2] == "probability"
    return AUGMENTATION_OPTIONS.get(option[2]) if is_ours else None
