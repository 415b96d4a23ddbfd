"""Gabor frames: the STFT of a periodic signal, with its frame bounds and its exact inverse.

A window has no more samples than there are frequencies: the "painless" case, in which the frame
operator only multiplies each sample by a number.
"""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Complex, Float, Inexact, Int


def analysis(
    signal: Inexact[Array, " samples"], window: Float[Array, " size"], *, hop: int, bins: int
) -> Complex[Array, "frames bins"]:
    """Returns the Gabor coefficients of a periodic signal.

    Frame n starts at sample `n * hop` and wraps around. Phases count from its start.
    """
    covered = _covered(len(signal), len(window), hop, bins)
    return jnp.fft.fft(signal[covered] * window, bins)


def synthesis(
    coefficients: Complex[Array, "frames bins"], window: Float[Array, " size"], *, hop: int
) -> Complex[Array, " samples"]:
    """Returns the signal that the adjoint of `analysis` makes from the coefficients.

    With the `dual` window, this is the inverse of `analysis`.
    """
    frames, bins = coefficients.shape
    pieces = bins * jnp.fft.ifft(coefficients)[:, : len(window)] * window
    covered = _covered(frames * hop, len(window), hop, bins)
    return jnp.zeros(frames * hop, pieces.dtype).at[covered].add(pieces)


def bounds(window: Float[Array, " size"], *, hop: int, bins: int) -> tuple[Array, Array]:
    """Returns the least and the most by which `analysis` multiplies a signal's energy."""
    operator = _operator(window, hop, bins)
    return operator.min(), operator.max()


def dual(window: Float[Array, " size"], *, hop: int, bins: int) -> Float[Array, " size"]:
    """Returns the canonical dual: of all windows that invert this one, that of least energy."""
    return window / _invertible(window, hop, bins)


def tight(window: Float[Array, " size"], *, hop: int, bins: int) -> Float[Array, " size"]:
    """Returns the nearest window that keeps every signal's energy, and so is its own dual."""
    return window / jnp.sqrt(_invertible(window, hop, bins))


def _operator(window: Float[Array, " size"], hop: int, bins: int) -> Float[Array, " hop"]:
    """Returns one period of the frame operator's diagonal."""
    if len(window) > bins:
        raise ValueError(f"bins is {bins}, less than the window's {len(window)}. Raise bins.")
    to_whole_hops = -len(window) % hop
    energy = jnp.pad(window**2, (0, to_whole_hops))
    return bins * energy.reshape(-1, hop).sum(axis=0)


def _invertible(window: Float[Array, " size"], hop: int, bins: int) -> Float[Array, " size"]:
    operator = _operator(window, hop, bins)
    known = not isinstance(operator, jax.core.Tracer)  # Under jit, only the sizes can be checked.
    if hop > len(window) or (known and not operator.all()):
        raise ValueError(f"hop is {hop}, which leaves gaps between the windows. Lower hop.")
    return jnp.resize(operator, window.shape)


def _covered(samples: int, size: int, hop: int, bins: int) -> Int[Array, "frames size"]:
    if size > min(samples, bins):
        raise ValueError(
            f"The window has {size} samples, more than the signal's {samples} or bins={bins}. "
            "Shorten the window."
        )
    if samples % hop:
        raise ValueError(f"hop is {hop}, which does not divide {samples} samples. Pad the signal.")
    return (jnp.arange(0, samples, hop)[:, None] + jnp.arange(size)) % samples
