"""Each config key's default, range and meaning. A slip gets a quick refusal, and not a crash."""

import functools
import numbers
import re
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from flax.traverse_util import unflatten_dict
from ml_collections import ConfigDict, FieldReference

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


class Key(NamedTuple):
    """A key that every config has. If its default is None, the meaning says what that does."""

    kind: type
    default: Any
    range: Range | None
    meaning: str


_FOLLOWS = "[Follows the data](data.md#rates-and-lengths) unless set"
_INTERVALS = "[labelled intervals](data.md#labelled-intervals)"
_LENGTH = Range(1e-4, _HOUR_S)
KEYS = {
    "num_seeds": Key(int, 10, _whole(1, 10_000), "Each seed trains one network on each fold"),
    "first_seed": Key(int, 0, _whole(0, 2**30), "The seeds count up from this one"),
    "data.clip_seconds": Key(float, None, _LENGTH, _FOLLOWS),
    "data.most_samples": Key(
        int, None, _whole(16, _MOST_SAMPLES), "If set, a clip that follows the data is no longer"
    ),
    "data.sample_rate": Key(int, None, _whole(100, _MOST_HZ), _FOLLOWS),
    "data.channel": Key(
        int, None, _whole(1, 999), "If set, the only [channel](recordings.md#channels) to listen to"
    ),
    "data.hop_seconds": Key(float, None, _LENGTH, f"The step between windows of {_INTERVALS}"),
    "data.smoothing_seconds": Key(
        tuple, None, Range(0, 600), "Spans to smooth windows' scores over; held-out clips pick one"
    ),
    "data.by_overlap": Key(
        bool, False, None, "Label a window by all that overlaps it, not only by its middle"
    ),
    "data.cover": Key(bool, False, None, "Use all of a long clip, not only its loudest part"),
    "data.unlabelled": Key(str, None, None, "A folder of more audio to pre-train on"),
    "data.num_folds": Key(int, 5, _whole(2, 1000), "Unless the data have their own"),
    "data.validation_fraction": Key(
        float, 0.0, Range(0, 0.5), "[Set aside](data.md#splits) from training; 0.2 in a study"
    ),
    "data.train_fraction": Key(float, 1.0, Range(1e-6, 1), "Of the training clips that remain"),
    "data.clips_per_class": Key(
        int, None, _whole(1, 10**7), "If set, the most training clips that a class keeps"
    ),
    "ear.file": Key(
        str, "", None, "The weights of an [ear](ear.md) to join to the network, if any"
    ),
    "ear.hop": Key(int, None, _whole(4, 2**20), "That ear's step, in samples. Follows the data"),
    "detector.ear": Key(
        str,
        "",
        None,
        "The weights of the ear for [a detector](detector.md). Without any, there is none",
    ),
    "detector.precision": Key(
        float,
        None,
        Range(0.01, 0.999),
        "If set, thresholds are for this precision and not the best F1",
    ),
    "detector.scenes": Key(int, 640, _whole(8, 5000), "That it learns from; more for more classes"),
    "detector.updates": Key(int, 220, _whole(1, 100_000), "Of each head; more for more classes"),
    "augment.expand": Key(str, "", None, "[Augmentations](augmentation.md) that add copies"),
    "augment.online": Key(str, "", None, "Those that are drawn afresh in every step"),
    "augment.probability": Key(float, 0.5, Range(0, 1), "That an online one changes a clip"),
    "train.epochs": Key(int, None, _whole(1, 100_000), "Unless set, enough for `train.updates`"),
    "train.updates": Key(
        int, 800, _whole(1, 10**6), "For 300 clips; [more for more](configs.md#the-rules)"
    ),
    "train.batch_size": Key(int, 32, _whole(1, 65_536), "Clips in each update"),
    "train.learning_rate": Key(float, 1e-3, Range(0, 100), "The size of the optimiser's steps"),
    "train.optimizer": Key(
        object,
        "adam",
        None,
        "`adam`, `muon`, [`exact`](ear.md#quick), or [any other](extending.md#optimisers)",
    ),
    "train.penalty": Key(
        float, 0.1, Range(1e-6, 1e4), "Of large weights, for the optimiser `exact`"
    ),
    "train.decay": Key(
        bool, False, None, "The rate rises for a tenth of training, then falls to 0"
    ),
    "train.schedule": Key(
        object, "", None, "[Another course](extending.md#optimisers) for the rate"
    ),
    "train.loss": Key(object, "", None, "[Another loss](extending.md#losses) than cross-entropy"),
    "train.balance": Key(
        float, None, Range(0, 1), "If set, rare classes are drawn more often; at 1, as often as any"
    ),
    "train.label_smoothing": Key(float, 0.0, Range(0, 0.49), "Not for clips with several labels"),
    "train.pretrain_epochs": Key(
        int, 0, _whole(0, 100_000), "Epochs without labels, before the others"
    ),
    "train.dtype": Key(str, "float32", None, "`bfloat16` is [for GPUs](scale.md#gpus)"),
    "train.callbacks": Key(
        object, "", None, "`tensorboard`, or [your own](extending.md#callbacks)"
    ),
}
# The options of front ends and models have their defaults and meanings in those modules.
RANGES: dict[str, Range] = {name: key.range for name, key in KEYS.items() if key.range} | {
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
}
CHOICES = {
    "train.dtype": ("float32", "bfloat16"),
    "model.head": ("flatten", "mean_max", "attention", "recurrent"),
    "model.form": ("reference", "matmul", "fused"),
}
# Of an augmentation's amounts, by its function.
AMOUNTS: dict[str, Range] = {
    **dict.fromkeys(["waveform:time", "waveform:speed", "image:crop"], Range(0.1, 10)),
    **dict.fromkeys(["image:stretch", "image:scale_mels"], Range(0.1, 10)),
    **dict.fromkeys(["waveform:uniform", "waveform:gaussian"], Range(0, 2**15)),
    **dict.fromkeys(["waveform:snr", "waveform:gain", "waveform:background"], Range(-120, 120)),
    **dict.fromkeys(["image:equalize", "image:floor", "image:bump"], Range(-200, 200)),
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
    "low_hz": RANGES["frontend.low_hz"],
    "high_hz": RANGES["frontend.high_hz"],
}
_ANY_NUMBER = Range(-1e30, 1e30)


def defaults() -> ConfigDict:
    """Returns a config with every key of `KEYS`, but no front end or model yet."""
    fields = {name: FieldReference(key.default, key.kind) for name, key in KEYS.items()}
    return ConfigDict(unflatten_dict(fields, sep="."))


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
