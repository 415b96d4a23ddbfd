"""Lets `python -m jaxaudio` stand for `jaxaudio`."""

from jaxaudio.cli.main import run

run()
