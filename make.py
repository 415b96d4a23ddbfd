"""Sets up jaxaudio in the folder .venv, and runs one task there. It needs nothing but Python.

python make.py demo         train on synthetic animal calls, and say where the report is
python make.py install      only set it up, and say how to use the command jaxaudio
python make.py test         run the quick tests; further arguments go to pytest
python make.py lint         run ruff and mypy
python make.py benchmark    time a training step beside Keras and PyTorch
python make.py gpu          test and time a GPU; "gpu cpu" rehearses that without one
"""

import platform
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
HOME = ROOT / ".venv"
IS_WINDOWS = sys.platform == "win32"
PYTHON = HOME / ("Scripts/python.exe" if IS_WINDOWS else "bin/python")
OLDEST_PYTHON = (3, 11)


def python(*args: object) -> None:
    """Runs the environment's Python. If that fails, so does this script."""
    if status := subprocess.run([PYTHON, *map(str, args)], cwd=ROOT).returncode:
        sys.exit(status)


def set_up(*extras: str) -> None:
    """Installs jaxaudio with these extras, unless nothing has changed since that was last done."""
    stamp, kernel = HOME / "-".join([".has", *extras]), ROOT / "jaxaudio/kernels"
    inputs = [ROOT / "pyproject.toml", ROOT / "setup.py", *kernel.glob("*.[ch]*")]
    if stamp.exists() and all(path.stat().st_mtime < stamp.stat().st_mtime for path in inputs):
        return
    print(f"Installing into {HOME}. The first time, this takes a few minutes.", flush=True)
    if not PYTHON.with_stem("uv").exists():
        venv.create(HOME, with_pip=True, symlinks=not IS_WINDOWS)
        python("-m", "pip", "install", "--quiet", "--disable-pip-version-check", "uv")
    package = f".[{','.join(extras)}]" if extras else "."
    options = ["--quiet", "--compile-bytecode", "--reinstall-package=jaxaudio"]
    if not {"dev", "peers"} & {*extras}:
        # Only tests and benchmarks import librosa, and it brings a compiler of 200 MB.
        (HOME / "unused.txt").write_text("librosa")
        options.append("--excludes=.venv/unused.txt")
    python("-m", "uv", "pip", "install", *options, "--python", PYTHON, "--editable", package)
    stamp.touch()


def install(*extras: str) -> None:
    set_up(*extras)
    activate = PYTHON.with_name("activate")
    print(f"To use jaxaudio in a terminal, type: {'' if IS_WINDOWS else 'source '}{activate}")


def demo() -> None:
    set_up()
    brief = ["--config.num_seeds=2", "--config.train.updates=200"]
    python("-m", "jaxaudio", "train", *brief, "--workdir=runs/demo")


def test(*args: str) -> None:
    set_up("dev")
    python("-m", "pytest", "--numprocesses=2", "--dist=loadfile", "-m", "not slow", *args)


def lint() -> None:
    set_up("dev")
    python("-m", "ruff", "check", ".")
    python("-m", "ruff", "format", "--check", ".")
    python("-m", "mypy")


def benchmark(*args: str) -> None:
    set_up("peers")
    python("-m", "third_party.benchmark", *args)


def gpu(device: str = "gpu", *args: str) -> None:
    is_rehearsal = device == "cpu"
    set_up("dev", "peers" if is_rehearsal else "gpu")
    python("-c", f"import jax; print(jax.devices({device!r}))")
    python("-m", "pytest", "tests/kernels/test_conv_pool.py", "tests/train/test_program.py")
    python("-m", "third_party.rehearsal")
    brief = ["--brief", "--rounds=1"] if is_rehearsal else []
    python("-m", "third_party.benchmark", "--gpu", "--workloads=default,raw,mel", *brief, *args)


TASKS = {task.__name__: task for task in (demo, install, test, lint, benchmark, gpu)}

if __name__ == "__main__":
    if sys.version_info < OLDEST_PYTHON:
        sys.exit(f"jaxaudio needs Python 3.11 or newer, and this is {sys.version.split()[0]}.")
    if sys.platform == "darwin" and platform.machine() != "arm64":
        sys.exit("On a Mac, JAX needs Apple silicon, and a Python that was made for it.")
    if len(sys.argv) < 2 or sys.argv[1] not in TASKS:
        sys.exit(__doc__)
    TASKS[sys.argv[1]](*sys.argv[2:])  # type: ignore[operator]
