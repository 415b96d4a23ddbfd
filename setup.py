"""Maps the top-level `configs/` and `experiments/` into the package. See pyproject.toml."""

from setuptools import find_packages, setup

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
)
