"""Keyed, pure transforms of one clip, and their composition from a config."""
