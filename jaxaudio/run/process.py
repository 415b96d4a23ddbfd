"""What every command, and the API, does to its process before any work."""

import contextlib

from jaxaudio.storage import programs
from jaxaudio.train import devices


def set_up() -> None:
    """Uses all cores, unless JAX has run already, and keeps compiled programs for next time."""
    with contextlib.suppress(RuntimeError):
        devices.use_all_cores()
    programs.keep()
