"""Built-in augmentations beyond the thesis's. One joins a config when that first names it."""

from typing import Any


def _section(function: str, *amounts: float, **options: Any) -> dict[str, Any]:
    return {"function": f"jaxaudio.augment.{function}", "amounts": amounts, **options}


_ALWAYS = {"on": "features", "probability": 1.0}
SECTIONS = {
    "gain": _section("waveform:gain", -6.0, 6.0),
    "shift": _section("waveform:shift", -0.2, 0.2),
    "speed": _section("waveform:speed", 0.8, 1.25),
    "excerpt": _section("waveform:excerpt", probability=1.0),
    "background": _section("waveform:background", 0.0, 20.0, folder=""),
    "between": _section("mixing:between", 0.0, 1.0, mixes=True),
    "crop": _section("image:crop", 0.82, 1.22, frames=None, **_ALWAYS),
    "stretch": _section("image:stretch", 0.7, 1.3, **_ALWAYS),
    "scale_mels": _section("image:scale_mels", 0.7, 1.3, low_hz=27.5, high_hz=8000.0, **_ALWAYS),
    "bump": _section("image:bump", -1.15, 1.15, **_ALWAYS),  # 10 dB, in the log of a magnitude.
    "shift_bands": _section("image:shift_bands", -1.5, 1.5, **_ALWAYS),
    "equalize": _section("image:equalize", -0.4, 0.4, **_ALWAYS),
    "floor": _section("image:floor", -2.0, 0.0, **_ALWAYS),
    "mask_time": _section("image:mask_time", 0.0, 0.15, **_ALWAYS),
    "mask_bands": _section("image:mask_bands", 0.0, 0.15, **_ALWAYS),
    "mixup": _section("mixing:mixup", 0.4, mixes=True, **_ALWAYS),
}
_OF_THE_THESIS = ("time", "pitch", "uniform", "gaussian", "snr")
FUNCTIONS = {section["function"] for section in SECTIONS.values()} | {
    f"jaxaudio.augment.waveform:{name}" for name in _OF_THE_THESIS
}
# The amounts of these two set the shapes of arrays. Those of the others may be traced.
TAKE_ARRAYS = FUNCTIONS - {f"jaxaudio.augment.waveform:{name}" for name in ("pitch", "excerpt")}
# What any section may have, and the policy reads instead of its function.
COMMON = {"probability": float, "classes": str, "on": str, "mixes": bool}
