"""Grids of runs, and what can be concluded from them. A study file needs only these names."""

from jaxaudio.studies.design import Cell, Claim, Figure, Setting, Study

__all__ = ["Cell", "Claim", "Figure", "Setting", "Study"]
