"""Finds calls in long recordings, with a small head on the built-in ear.

See docs/reference/detector.md.
"""
