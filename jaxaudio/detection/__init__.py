"""Finds calls in long recordings, with a small head on the built-in ear (docs/detector.md)."""
