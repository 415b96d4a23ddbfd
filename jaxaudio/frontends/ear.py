"""The built-in ear: a frozen network that learned from imaginary species.

See docs/reference/ear.md.
"""

import functools
import math
from pathlib import Path
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import scipy.fft
from flax.traverse_util import unflatten_dict
from jaxtyping import Array, Bool, Float

from jaxaudio.augment.waveform import Wave
from jaxaudio.errors import UserError
from jaxaudio.frontends import warped
from jaxaudio.models.ear import FRAMES_PER_STEP, EarNet
from jaxaudio.storage import files

# Stored runs name these, so a file is never changed or removed. Better weights get a new name.
SHIPPED = {
    path.stem: path for path in (Path(__file__).parents[1] / "weights").glob("*.safetensors")
}
BANDS = 96
LEAST_FRAMES = 64  # What it was trained on. A shorter clip is padded.
SUBFRAMES = 4
_FLUTTER_DB = 10.0
_CEPSTRA = 20
_CEPSTRA_WEIGHT = 0.025  # They then vary about half as much as each of the network's two parts.


class Ear(nn.Module):
    """One vector for a clip, or for every eight of its frames.

    It knows nothing of seconds or hertz: its bands are spread up to `high_hz`, and time is counted
    in hops. So one network serves whales and bats.

    Attributes:
        file: The name of shipped weights, or a file that `jaxaudio pretrain` wrote.
        per_frame: Whether to give the network's output at each step, and not a clip's summary.
    """

    sample_rate: int
    hop: int = 256
    low_hz: float = 0.0
    high_hz: float | None = None
    file: str = "ear1"
    per_frame: bool = False

    def __call__(self, wave: Wave) -> Float[Array, "steps dimensions 1"]:
        picture = image(self.bands(), wave)
        params = (self.variables or self.frozen())["frozen"]
        heard = EarNet(parent=None).apply({"params": params}, picture[None])
        patterns, features, _ = jax.tree.map(lambda batch: batch[0], heard)
        if self.per_frame:
            return features[: math.ceil(len(wave) / self.step), :, None]
        weights = sounding(picture)
        summaries = [over_time(own, weights) for own in (features, patterns)]
        parts = [summary / (jnp.linalg.norm(summary) + 1e-12) for summary in summaries]
        return jnp.concatenate([*parts, _CEPSTRA_WEIGHT * _cepstra(picture)])[None, :, None]

    @property
    def step(self) -> int:
        """The samples from one output to the next, if it gives one `per_frame`."""
        return FRAMES_PER_STEP * self.bands().hop

    @nn.nowrap
    def bands(self) -> warped.Warped:
        hop = max(self.hop // SUBFRAMES, 1) * SUBFRAMES
        return warped.Warped(self.sample_rate, hop, BANDS, self.low_hz, self.high_hz, parent=None)

    @nn.nowrap
    def frozen(self) -> dict[str, Any]:
        """Returns its weights as Flax variables. Without them, `apply` makes them constants."""
        return {"frozen": weights(self.file)}


def weights(file: str) -> dict[str, Any]:
    path = locate(file)
    return _read(path, path.stat().st_mtime_ns)


def locate(file: str) -> Path:
    path = SHIPPED.get(file) or Path(file).expanduser()
    if not path.is_file():
        raise UserError(
            f"There is no ear {file!r}. Use {', '.join(sorted(SHIPPED))}, or the ear.safetensors "
            "of jaxaudio pretrain. If a run names it, upgrade jaxaudio."
        )
    return path


@functools.lru_cache(maxsize=2)
def _read(path: Path, changed: int) -> dict[str, Any]:
    """Reads a file once. `changed` tells it from one that has replaced it."""
    with files.intact(path, "install jaxaudio or run jaxaudio pretrain again"):
        stored = unflatten_dict(files.read_arrays(path), sep="/")
        whole = jax.tree.map(lambda own: own.astype("f"), stored)
        if path not in SHIPPED.values():  # This takes longer than to hear a minute of sound.
            picture = jax.ShapeDtypeStruct((1, FRAMES_PER_STEP, BANDS, 2 + SUBFRAMES), jnp.float32)
            wanted = jax.eval_shape(EarNet(parent=None).init, np.zeros(2, np.uint32), picture)
            whole = jax.tree.map(lambda like, own: own.reshape(like.shape), wanted["params"], whole)
    with jax.ensure_compile_time_eval():  # It may first be read while a program is traced.
        return jax.device_put(whole)


def image(bands: warped.Warped, wave: Wave) -> Float[Array, "frames bands 6"]:
    """Returns `warped`'s two channels, and four that show how each band flutters within a frame.

    The frames fill whole steps of the network.
    """
    steps = math.ceil(max(len(wave) / bands.hop, LEAST_FRAMES) / FRAMES_PER_STEP)
    frames = steps * FRAMES_PER_STEP
    wave = jnp.pad(warped.centred(wave), (0, max(frames * bands.hop - len(wave), 0)))
    power = bands.band_power(wave, bands.window, bands.hop)[:frames]
    fine = bands.band_power(wave, bands.window // SUBFRAMES, bands.hop // SUBFRAMES)
    fine = fine[: frames * SUBFRAMES].reshape(frames, SUBFRAMES, -1)
    fluttering = flutter(fine / jnp.maximum(fine.max(), 1e-20), 1e-6)
    return jnp.concatenate([warped.level_and_contrast(power), fluttering], axis=2)


def flutter(fine: Float[Array, "frames 4 bands"], floor: Any) -> Float[Array, "frames bands 4"]:
    """Returns each band's level at four moments within a frame, less the mean of those."""
    db = 10 * jnp.log10(fine + floor)
    means = sum(jnp.unstack(db[:, :, None], axis=1)) / SUBFRAMES  # Faster than so short a mean.
    return ((db - means) / _FLUTTER_DB).swapaxes(1, 2)


def _cepstra(picture: Float[Array, "frames bands 6"]) -> Float[Array, " statistics"]:
    """Returns statistics of the spectrum's shape, which the network partly learns to ignore."""
    cosines = scipy.fft.dct(np.eye(BANDS, dtype=np.float32), norm="ortho")[:, :_CEPSTRA]
    return warped.course_statistics(picture[..., 0] @ cosines, _is_heard(picture))


def _is_heard(images: Float[Array, "*batch frames bands 6"]) -> Bool[Array, "*batch frames"]:
    return (images[..., 1] != warped.SILENT).any(axis=-1)


def sounding(images: Float[Array, "*batch frames bands 6"]) -> Float[Array, "*batch steps"]:
    """Returns the share of each step's frames that are not silent."""
    is_heard = _is_heard(images)
    return is_heard.reshape(*is_heard.shape[:-1], -1, FRAMES_PER_STEP).mean(axis=-1)


def over_time(
    values: Float[Array, "*batch steps values"], weights: Float[Array, "*batch steps"]
) -> Float[Array, "*batch summary"]:
    """Returns each value's weighted mean, and then each one's greatest."""
    weights = weights[..., None] + 1e-6
    means = (values * weights).sum(axis=-2) / weights.sum(axis=-2)
    return jnp.concatenate([means, values.max(axis=-2)], axis=-1)
