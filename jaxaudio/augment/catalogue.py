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
