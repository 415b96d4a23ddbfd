"""Builds the C++ kernel, and maps `configs/` and `experiments/` into the package.

All else is in pyproject.toml.
"""

import importlib.util
import runpy
import subprocess
from pathlib import Path

from setuptools import Extension, find_packages, setup
from setuptools.command.build_ext import build_ext
from setuptools.errors import CompileError

targets = runpy.run_path("jaxaudio/kernels/targets.py")
by_module = {target.module: target for target in targets["here"]()}


class BuildKernel(build_ext):
    """Each "extension" is a plain shared library, which `kernels/build.py` loads with ctypes."""

    def build_extension(self, extension: Extension) -> None:
        xla_headers = Path(importlib.util.find_spec("jaxlib").origin).with_name("include")
        output = Path(self.get_ext_fullpath(extension.name))
        target = by_module[extension.name]
        try:
            targets["build"](target, targets["SOURCE"], xla_headers, output, "-shared")
        except (OSError, subprocess.CalledProcessError) as error:
            raise CompileError(error) from error


setup(
    packages=[*find_packages(include=["jaxaudio*"]), "jaxaudio.configs", "jaxaudio.experiments"],
    package_dir={
        "jaxaudio": "jaxaudio",
        "jaxaudio.configs": "configs",
        "jaxaudio.experiments": "experiments",
    },
    package_data={
        "jaxaudio": [
            "py.typed",
            "kernels/*.cc",
            "kernels/*.h",
            "report/*.jinja",
            "review/static/*",
            "weights/*",
        ]
    },
    # Where the compiler may not run, jaxaudio is still installed, and says why it is slow.
    ext_modules=[Extension(module, sources=[], optional=True) for module in by_module],
    cmdclass={"build_ext": BuildKernel},
    options={"build_ext": {"parallel": len(by_module)}},
)
