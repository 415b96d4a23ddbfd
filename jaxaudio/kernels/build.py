"""Compiles the C++ kernel on the machine that will run it, once, and registers it with JAX.

Compiling at first use keeps the wheel pure Python, and fits the code to this CPU and this jaxlib.
"""

import ctypes
import functools
import hashlib
import logging
import os
import platform
import shlex
import subprocess
from pathlib import Path

import jax
import jaxlib

from jaxaudio.storage import cache

FORWARD = "jaxaudio_conv_pool_forward"
BACKWARD = "jaxaudio_conv_pool_backward"

_SOURCE = Path(__file__).with_name("conv_pool.cc")
_THIS_CPU = "-mcpu=native" if platform.machine() in ("arm64", "aarch64") else "-march=native"


def compiler(*args: str) -> bytes:
    """Returns the output of the C++ compiler, run on `args` and optimising for this CPU."""
    command = shlex.split(os.environ.get("CXX") or "c++")
    flags = ["-std=c++17", "-O3", _THIS_CPU, "-ffp-contract=fast", "-w"]
    return subprocess.run(
        [*command, *flags, *args], input=b"", capture_output=True, check=True
    ).stdout


def _library() -> Path:
    # The predefined macros name the compiler and every CPU feature that it would use, so
    # different machines can share one cache.
    macros = sorted(compiler("-x", "c++", "-dM", "-E", "-").splitlines())
    sources = [path.read_bytes() for path in (_SOURCE, *sorted(_SOURCE.parent.glob("*.h")))]
    key = hashlib.sha256(b"\n".join([*macros, *sources, jaxlib.__version__.encode()]))

    def build(path: Path) -> None:
        compiler("-shared", "-fPIC", "-I", jax.ffi.include_dir(), str(_SOURCE), "-o", str(path))

    return cache.kept("kernels", key.hexdigest(), build, suffix=".so")


@functools.cache
def load() -> int:
    """Returns the lanes in the kernel's vectors, after making the kernel callable from JAX.

    If the kernel cannot be built, this logs why and returns 0.
    """
    try:
        library = ctypes.CDLL(str(_library()))
    except (OSError, subprocess.CalledProcessError) as error:
        output = (getattr(error, "stderr", None) or b"").decode(errors="replace")
        reason = next((line for line in output.splitlines() if "error" in line), error)
        logging.getLogger(__name__).warning(
            "Using the slower matmul form, because the fused kernel could not be built (%s). It "
            "needs a C++17 compiler (g++ or clang++; CXX names it).",
            reason,
        )
        return 0
    for name in (FORWARD, BACKWARD):
        jax.ffi.register_ffi_target(name, jax.ffi.pycapsule(library[name]), platform="cpu")
    return library.jaxaudio_lanes()
