"""Built-in augmentations beyond the thesis's. One joins a config when that first names it."""

from typing import Any


def _section(function: str, *amounts: float, **options: Any) -> dict[str, Any]:
    return {"function": f"jaxaudio.augment.{function}", "amounts": amounts, **options}


SECTIONS = {
    "gain": _section("waveform:gain", -6.0, 6.0),
    "shift": _section("waveform:shift", -0.2, 0.2),
    "speed": _section("waveform:speed", 0.8, 1.25),
    "excerpt": _section("waveform:excerpt", probability=1.0),
    "background": _section("waveform:background", 0.0, 20.0, folder=""),
    "between": _section("mixing:between", 0.0, 1.0, mixes=True),
    "crop": _section("image:crop", 0.82, 1.22, on="features", probability=1.0, frames=None),
    "shift_bands": _section("image:shift_bands", -2.0, 2.0, on="features"),
    "equalize": _section("image:equalize", -0.3, 0.3, on="features"),
    "mask_time": _section("image:mask_time", 0.0, 0.15, on="features"),
    "mask_bands": _section("image:mask_bands", 0.0, 0.15, on="features"),
    "mixup": _section("mixing:mixup", 0.4, on="features", mixes=True),
}
# What any section may have, and the policy reads instead of its function.
COMMON = {"probability": float, "classes": str, "on": str, "mixes": bool}
