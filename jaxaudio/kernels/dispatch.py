"""Checks the arguments of `conv_pool` and picks the form that computes it."""

import contextlib
from collections.abc import Iterator
from contextvars import ContextVar
from typing import Literal

import jax
from jaxtyping import Array, Float

from jaxaudio.kernels import build, calls, fused, matmul, reference
from jaxaudio.kernels.block import Block

Form = Literal["reference", "matmul", "fused"]
_FORMS = {"reference": reference.conv_pool, "matmul": matmul.conv_pool, "fused": fused.conv_pool}
_forced: ContextVar[Form | None] = ContextVar("form", default=None)


@contextlib.contextmanager
def always(form: Form) -> Iterator[None]:
    """Makes every `conv_pool` take this form. Turn `jit` off, or it may use an earlier trace."""
    token = _forced.set(form)
    try:
        yield
    finally:
        _forced.reset(token)


def default_form() -> Form:
    """Returns the fastest form that runs here. On a CPU, the first call may compile the kernel."""
    return "fused" if jax.default_backend() == "cpu" and build.load() else "matmul"


def conv_pool(
    x: Float[Array, "batch *space inputs"],
    w: Float[Array, "*kernel inputs outputs"],
    b: Float[Array, " outputs"],
    pool: int | tuple[int, ...],
    *,
    relu: bool = True,
    padded: bool = False,
    form: Form | None = None,
) -> Float[Array, "batch *pooled outputs"]:
    """Returns `max_pool(relu(convolution(x, w) + b))` along one or two axes.

    The convolution has stride 1. Windows do not overlap, and a last partial one is dropped. Of
    equal values in a window, the first receives the gradient. Every form can be differentiated in
    both forward and reverse mode.

    Args:
        x: The input, channels last.
        w: The kernel.
        b: The bias.
        pool: The window's size, for all axes or for each. 1 means no pooling.
        relu: Without it, any other rising activation can follow the pool.
        padded: Whether to add zeros around x, so that neither the kernel nor the pool drops
            anything.
        form: How to compute it; by default, the fastest way. What the fused kernel does not
            support takes the matmul form.
    """
    rank = x.ndim - 2
    window = (pool,) * rank if isinstance(pool, int) else pool
    if (
        rank not in (1, 2)
        or (w.ndim, len(window)) != (x.ndim, rank)
        or w.shape[-2:] != (x.shape[-1], *b.shape)
    ):
        raise ValueError(
            "Expected x [batch, *space, in], w [*kernel, in, out] and b [out] with one or two "
            f"axes to pool; got {x.shape}, {w.shape}, {b.shape} and pool {pool}."
        )
    sizes = zip(x.shape[1:-1], w.shape[:-2], window, strict=True)
    if not all(p >= 1 and (padded or p <= n - k + 1) for n, k, p in sizes):
        raise ValueError(f"Kernel {w.shape} and pool {pool} leave nothing of input {x.shape}.")
    if rank == 1:
        image = conv_pool(x[:, None], w[None], b, (1, *window), relu=relu, padded=padded, form=form)
        return image[:, 0]

    block = Block((window[0], window[1]), relu, padded)
    form = _forced.get() or form or default_form()
    if form == "fused" and not (calls.supports(x, w, b, block) and build.load()):
        form = "matmul"
    return _FORMS[form](x, w, b, block)
