"""The systems and processors that the kernel is built for when jaxaudio is installed.

Zig's C++ compiler builds it. That comes from PyPI and is needed only during the installation, so a
user needs no compiler. `setup.py` runs this file by itself, so it imports nothing of the package.
"""

import hashlib
import platform
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

SOURCE = Path(__file__).with_name("conv_pool.cc")
FLAGS = ("-std=c++17", "-O3", "-ffp-contract=fast", "-w")


class Target(NamedTuple):
    """A system and a processor by Zig's names, and the processor's features by NumPy's."""

    system: str
    cpu: str
    features: tuple[str, ...] = ()

    @property
    def module(self) -> str:
        """Names its library. After an edit to the C++, an installed one is no longer found."""
        return f"jaxaudio.kernels.conv_pool_{self.cpu}_{source_digest()[:8]}"


def _x86(system: str) -> list[Target]:
    avx512 = ("AVX512F", "AVX512BW", "AVX512CD", "AVX512DQ", "AVX512VL")
    return [Target(system, "x86_64_v4", avx512), Target(system, "x86_64_v3", ("AVX2", "FMA3"))]


# Those that jaxlib is made for, each with its fastest processor first.
BY_PLATFORM = {
    "linux x86_64": _x86("x86_64-linux-gnu.2.27"),
    "linux aarch64": [Target("aarch64-linux-gnu.2.27", "generic")],
    "darwin arm64": [Target("aarch64-macos", "apple_m1")],
    "win32": _x86("x86_64-windows-gnu"),
}


def here() -> list[Target]:
    """Returns this platform's targets. On Windows, jaxlib is for x86 even if the machine is not."""
    key = "win32" if sys.platform == "win32" else f"{sys.platform} {platform.machine()}"
    return BY_PLATFORM.get(key, [])


def source_digest() -> str:
    paths = [SOURCE, *sorted(SOURCE.parent.glob("*.h"))]
    return hashlib.sha256("".join(path.read_text("utf-8") for path in paths).encode()).hexdigest()


def build(target: Target, source: Path, include: Path, output: Path, *link_flags: str) -> None:
    """Compiles a C++ file for a target, on any machine, with a standard library linked in."""
    zig = [sys.executable, "-m", "ziglang", "c++", "-target", target.system, *FLAGS, "-g0"]
    with tempfile.TemporaryDirectory() as scratch:
        code, linked = Path(scratch, "code.o"), Path(scratch, output.name)
        options = [f"-mcpu={target.cpu}", "-fPIC", f"-I{include}"]
        subprocess.run([*zig, *options, "-c", source, "-o", code], check=True)
        # Zig compiles that library first, in a minute. Without -mcpu, all processors share it.
        subprocess.run([*zig, "-s", *link_flags, code, "-o", linked], check=True)
        output.parent.mkdir(parents=True, exist_ok=True)
        output.write_bytes(linked.read_bytes())
