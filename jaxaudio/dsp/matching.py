"""How closely can a filter and an average stand in for one band of a mel spectrogram?

After Dörfler, Grill, Bammer and Flexer (2018), for periodic signals f of L samples:

    mel band:     MS(b) = sum over k of weights[k] * |DFT of (f * window shifted to b)|[k] ** 2
    filter bank:  FB(b) = sum over n of average[n - b] * |f convolved with filter|[n] ** 2

Both are quadratic forms in f. So is their difference, whose size bounds it for every signal.
Windows are centred on sample 0. A coarser lattice is zeros in `weights` or `average`. Memory is L
squared, where twice the window's length is enough for L.
"""

import jax.numpy as jnp
from jaxtyping import Array, Complex, Float, Inexact

Real = Float[Array, " L"]
Spreading = Complex[Array, "L L"]  # By lag, then by frequency shift.


def mel_form(window: Inexact[Array, " L"], weights: Real) -> Spreading:
    """Returns the spreading function of the quadratic form that gives one mel band."""
    return _ambiguity(window) * (len(weights) * jnp.fft.ifft(weights))[:, None]


def filter_form(taps: Inexact[Array, " L"], average: Real) -> Spreading:
    """Returns the spreading function of the quadratic form that gives one averaged filter."""
    return _ambiguity(_reflected(taps)) * jnp.fft.fft(average)


def error_bound(difference: Spreading) -> Float[Array, ""]:
    """Returns a bound on `|MS - FB|` per unit of energy, given `mel_form - filter_form`."""
    return jnp.linalg.norm(difference) / len(difference) ** 0.5


def error_matrix(difference: Spreading) -> Complex[Array, "L L"]:
    """Returns the matrix H for which `MS(0) - FB(0) = conj(f) @ H @ f`.

    Its largest eigenvalue is the exact bound.
    """
    length = len(difference)
    by_lag_and_time = jnp.fft.ifft(difference)
    return by_lag_and_time[_lags(length).T, jnp.arange(length)[:, None]]


def design(window: Real, weights: Real) -> tuple[Complex[Array, " L"], Real]:
    """Returns the filter that matches the band on every pure tone, and its least-squares average.

    The average has negative lobes, so clamp the result before taking a logarithm.
    """
    response = jnp.abs(jnp.fft.fft(window)) ** 2
    taps = jnp.fft.ifft(jnp.sqrt(response[_lags(len(window))].T @ weights))
    own = _ambiguity(_reflected(taps))
    energy = (jnp.abs(own) ** 2).sum(axis=0)
    fit = (own.conj() * mel_form(window, weights)).sum(axis=0) / (energy + 1e-8 * energy.max())
    return taps, jnp.fft.ifft(fit).real


def _lags(length: int) -> Array:
    """Returns a table with `(t - x) % length` at `[x, t]`."""
    return (jnp.arange(length) - jnp.arange(length)[:, None]) % length


def _ambiguity(u: Inexact[Array, " L"]) -> Spreading:
    return jnp.fft.fft(u * u[_lags(len(u))].conj())


def _reflected(taps: Inexact[Array, " L"]) -> Inexact[Array, " L"]:
    return jnp.roll(taps[::-1], 1).conj()
