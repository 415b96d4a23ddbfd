"""What a config names beyond jaxaudio itself: a user's code, or somebody's pretrained network.

A run folder is data. So opening one loads such a thing only if this user trusts it, and only if it
still is what the run was trained with.
"""

import re
from collections.abc import Collection
from pathlib import Path
from typing import Any

import jax
import numpy as np
from flax.errors import FlaxError
from jaxtyping import Float
from ml_collections import ConfigDict, FrozenConfigDict

from jaxaudio.augment import catalogue
from jaxaudio.errors import UserError
from jaxaudio.frontends import ear, pretrained
from jaxaudio.run import config as configs
from jaxaudio.run import networks, optimizers
from jaxaudio.run.names import OBJECT, stands_for_object
from jaxaudio.storage import claims, files, runs, trust

PARTS_THAT_PREDICT = ("frontend", "model")
ALL_PARTS = (*PARTS_THAT_PREDICT, "augment", "train")
_TOLERANCE = 2e-3  # Of the largest logit. Other processors round differently.


def names(config: FrozenConfigDict, parts: Collection[str] = ALL_PARTS) -> list[str]:
    """Returns each name in these parts of a config that would be imported."""
    sections = [(config[part], "name", part) for part in parts if part in PARTS_THAT_PREDICT]
    if "augment" in parts:
        steps = (own for own in config.augment.values() if isinstance(own, ConfigDict))
        sections += [(own, "function", "augment") for own in steps]
    found = {str(config.frontend.get("prepare") or "")}
    if "train" in parts:
        found |= {config.train.loss, config.train.schedule}
        found |= (
            set() if optimizers.is_built_in(config.train.optimizer) else {config.train.optimizer}
        )
    for section, key, part in sections:
        found |= {text.removeprefix(OBJECT) for text in section.values() if stands_for_object(text)}
        if (name := str(section.get(key, ""))) not in _built_in(part):
            # Its options may name more code, which it imports itself.
            options = map(str, configs.flatten(section.to_dict()).values())
            found |= {name, *(text for text in options if re.fullmatch(r"[\w.]+:[\w.]+", text))}
    return sorted(found - {""})


def stored_config(
    workdir: Path,
    manifest: dict[str, Any],
    agreed: Collection[str] = (),
    parts: Collection[str] = PARTS_THAT_PREDICT,
) -> FrozenConfigDict:
    """Returns a run's config, if these parts of it are safe to build. It is the only way to one.

    Args:
        agreed: The names that the user has just given with --trust.
    """
    with files.intact(workdir / claims.RUN):
        config = configs.restore(manifest["config"])
        named = names(config, parts)
    trust.require(workdir, named, agreed)
    for key, name in networks.ear_files(config).items():
        file = ear.locate(name if name in ear.SHIPPED else str(_local_file(workdir, name, agreed)))
        if files.digest(file) != manifest.get("ears", {}).get(key):
            raise UserError(f"{file} is not the ear that {workdir} was trained on. Restore that.")
        config = config if name in ear.SHIPPED else configs.change(config, {key: str(file)})
    if config.frontend.name != "pretrained":
        return config
    stored = manifest.get("network", {"file": config.frontend.get("file", "")})
    file = _network_file(workdir, str(stored["file"]), agreed)
    if "sha256" in stored and files.digest(file) != stored["sha256"]:
        raise UserError(f"{file} is not the network that {workdir} was trained on. Restore that.")
    return configs.change(config, {"frontend.file": str(file)})


def answers(
    config: FrozenConfigDict,
    variables: Any,
    waves: Float[np.ndarray, "clips samples"],
    classes: int,
) -> Float[np.ndarray, "clips classes"]:
    """Returns one network's logits, in the full precision that any processor can repeat."""
    fixed, _, model = networks.stages(config, waves.shape[1], classes)
    with jax.default_matmul_precision("highest"):
        return np.asarray(jax.jit(model.apply)(variables, networks.featurizer(fixed)(waves)))


def check_unchanged(workdir: Path, run: runs.Run, config: FrozenConfigDict) -> None:
    """Refuses code that no longer gives the answers that it gave when the run was trained."""
    if not run.probe:
        return
    expected, variables = (
        run.probe["logits"],
        runs.read_weights(workdir, *run.probe["network"].tolist()),
    )
    try:
        logits = answers(config, variables, run.probe["waves"], expected.shape[1])
        is_same = np.allclose(logits, expected, rtol=0, atol=_TOLERANCE * np.abs(expected).max())
    except (FlaxError, TypeError, ValueError) as error:
        if isinstance(error, UserError):
            raise
        is_same = False
    if not is_same:
        raise UserError(
            f"{' or '.join(names(config, PARTS_THAT_PREDICT))} has changed since {workdir} was "
            "trained: it gives other answers. Restore the code as it was, or train again."
        )


def _built_in(part: str) -> Collection[str]:
    if part == "augment":
        return catalogue.FUNCTIONS
    return [*networks.BUILT_IN[part], networks.AUTOENCODER]


def _local_file(workdir: Path, name: str, agreed: Collection[str]) -> Path:
    """Finds a file of weights that a run names: in its folder, or else where it was."""
    if (beside := _beside(workdir, name)).is_file():
        return beside
    # Merely looking for a file on a Windows share would connect to it.
    if (re.match(r"[\\/]{2}", name) and name not in agreed) or not Path(name).exists():
        raise UserError(f"{workdir} needs the network {name}. Copy that into the run's folder.")
    return Path(name)


def _beside(workdir: Path, name: str) -> Path:
    return workdir / re.split(r"[\\/]", name)[-1]


def _network_file(workdir: Path, name: str, agreed: Collection[str]) -> Path:
    """Finds a run's network: in its folder, on this machine, or if agreed, on the hub."""
    if not name.startswith(pretrained.HUB) or _beside(workdir, name).is_file():
        return pretrained.locate(str(_local_file(workdir, name, agreed)))
    if name in agreed:
        return pretrained.locate(name)
    if downloaded := pretrained.downloaded(name):
        return downloaded
    raise UserError(
        f"{workdir} needs the network {name!r}, which is not on this machine. To download it, add "
        "--trust= and that name."
    )
