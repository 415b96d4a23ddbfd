"""Makes one waveform of several channels, in such a way that no sound cancels."""

import numpy as np
import scipy  # It loads its parts when they are first used, which a mono file never does.
from jaxtyping import Float

from jaxaudio.data.wav import Samples
from jaxaudio.errors import UserError

AUTOMATIC = 0  # Channels count from 1, as in Raven.
_LONGEST_FRAME, _SHORTEST_FRAME = 512, 16
_MOMENTS = 8  # A stretch is looked at in so many parts.
_LEAST_FRAMES = 4  # In one of those. With fewer, noise alone would often stand out.
_FLOOR_BINS = 17  # Whatever is steady and wider than half of this is noise.
_RUMBLE_BINS = 2  # The lowest hold a recorder's offset, mains hum and wind.
_STANDS_OUT = 8.0  # Times the power of the noise.
_LEAST_KEPT = 0.4  # Of a sound's power. The mean of two unrelated channels keeps 0.5.


def mono(samples: Samples, channel: int = AUTOMATIC) -> Float[np.ndarray, " samples"]:
    """Returns one channel of a stretch, or else the mean if that weakens no sound in it.

    If it does, as between spaced or reversed microphones or beside a dead one, the stretch is
    heard on the channel where most sound stands out of that channel's own noise. A file with only
    one channel is always heard as it is.
    """
    count = samples.shape[1]
    if count == 1:
        return samples[:, 0]
    if channel != AUTOMATIC:
        if channel > count:
            raise UserError(lacking(channel, count))
        return samples[:, channel - 1]
    rows = np.ascontiguousarray(samples.T)
    mean = rows.mean(axis=0)
    if len(mean) < _SHORTEST_FRAME:
        return rows[np.abs(rows).sum(axis=1).argmax()]
    if (rows == mean).all():
        return mean
    each, of_mean = _powers(rows)
    noise = scipy.ndimage.median_filter(
        np.median(each, axis=1), _FLOOR_BINS, mode="nearest", axes=1
    )
    sounds = np.where(each > _STANDS_OUT * noise[:, None], each, 0)
    totals = each.sum(axis=(1, 2))
    if of_mean.sum() >= _LEAST_KEPT * totals.max() and (of_mean >= _LEAST_KEPT * sounds).all():
        return mean
    # Where nothing stands out, the louder noise wins, and so never a silent channel.
    return rows[np.lexsort([totals, sounds.sum(axis=(1, 2))])[-1]]


def check_chosen(channel: int | None) -> None:
    if channel is not None and channel < 1:
        raise UserError(f"--channel is {channel}. Channels count from 1.")


def lacking(channel: int, count: int) -> str:
    return f"has {count} channels, and so no channel {channel}. Choose another."


def _powers(
    rows: Float[np.ndarray, "channels samples"],
) -> tuple[Float[np.ndarray, "channels moments bins"], Float[np.ndarray, "moments bins"]]:
    """Returns a coarse spectrogram of each channel, and of their mean."""
    channels, length = rows.shape
    size = 2 ** int(np.log2(length / _MOMENTS / _LEAST_FRAMES))
    size = int(np.clip(size, _SHORTEST_FRAME, _LONGEST_FRAME))
    frames = rows[:, : length // size * size].reshape(channels, -1, size)
    spectra = scipy.fft.rfft(frames * np.hanning(size + 1)[:-1].astype(np.float32))
    spectra = np.concatenate([spectra, spectra.mean(axis=0, keepdims=True)])[..., _RUMBLE_BINS:]
    parts = np.array_split(np.abs(spectra) ** 2, min(_MOMENTS, frames.shape[1]), axis=1)
    powers = np.stack([part.mean(axis=1) for part in parts], axis=1)
    return powers[:-1], powers[-1]
