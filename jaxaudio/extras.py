"""Imports what only some users install."""

import importlib
from types import ModuleType

from jaxaudio.errors import UserError


def imported(module: str, extra: str) -> ModuleType:
    """Returns a module that needs one of the extras in pyproject.toml, or says how to get that."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise UserError(
            f"This needs jaxaudio's extra {extra} ({error}). In jaxaudio's own folder, run: "
            f'pip install ".[{extra}]"'
        ) from error
