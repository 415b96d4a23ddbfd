"""Finds the C++ kernel that was installed for this CPU, or compiles one, and gives it to JAX."""

import ctypes
import functools
import importlib.util
import logging
import os
import platform
import shlex
import subprocess
from pathlib import Path

import jax
import jaxlib
from numpy._core._multiarray_umath import __cpu_features__

from jaxaudio.kernels import targets
from jaxaudio.storage import cache

FORWARD = "jaxaudio_conv_pool_forward"
BACKWARD = "jaxaudio_conv_pool_backward"

_THIS_CPU = "-mcpu=native" if platform.machine() in ("arm64", "aarch64") else "-march=native"


def compiler(*args: str) -> bytes:
    """Returns the output of the system's C++ compiler, run on `args` for this CPU."""
    command = [*shlex.split(os.environ.get("CXX") or "c++"), *targets.FLAGS, _THIS_CPU, *args]
    return subprocess.run(command, input=b"", capture_output=True, check=True).stdout


def installed() -> Path:
    """Returns the fastest of the installed libraries that this CPU can run."""
    for target in targets.here():
        found = importlib.util.find_spec(target.module)
        if found and found.origin and all(map(__cpu_features__.get, target.features)):
            return Path(found.origin)
    raise FileNotFoundError("none was installed for this processor and this source code")


def compiled() -> Path:
    """Returns a library that the system's compiler has made, now or earlier."""
    # The predefined macros name the compiler and every CPU feature that it would use, so
    # different machines can share one cache.
    macros = sorted(compiler("-x", "c++", "-dM", "-E", "-").splitlines())
    key = f"{macros} {targets.source_digest()} {jaxlib.__version__}"

    def build(path: Path) -> None:
        options = ["-shared", "-fPIC", "-I", jax.ffi.include_dir()]
        compiler(*options, str(targets.SOURCE), "-o", str(path))

    return cache.kept("kernels", key, build, suffix=".so")


@functools.cache
def load() -> int:
    """Returns the lanes in the kernel's vectors, after making the kernel callable from JAX.

    If there is no kernel to be had, this logs why and returns 0.
    """
    reasons = []
    for find in (compiled, installed) if os.environ.get("CXX") else (installed, compiled):
        try:
            return _register(find())
        except (OSError, subprocess.CalledProcessError, jax.errors.JaxRuntimeError) as error:
            output = (getattr(error, "stderr", None) or b"").decode(errors="replace")
            reasons.append(next((line for line in output.splitlines() if "error" in line), error))
    logging.getLogger(__name__).warning(
        "The fast kernel cannot be used, so this will take several times as long (%s). Install "
        "jaxaudio again, or a C++17 compiler.",
        "; ".join(map(str, reasons)),
    )
    return 0


def _register(path: Path) -> int:
    library = ctypes.CDLL(str(path))
    jax.devices("cpu")  # Then a library that is too old or new for jaxlib is refused at once.
    for name in (FORWARD, BACKWARD):
        jax.ffi.register_ffi_target(name, jax.ffi.pycapsule(library[name]), platform="cpu")
    return library.jaxaudio_lanes()
