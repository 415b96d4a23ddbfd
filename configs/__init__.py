"""Recipes, one per file. Installed as `jaxaudio.configs`."""
