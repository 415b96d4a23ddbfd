"""Trains many networks at once, as pure functions. It knows nothing of audio, files or configs."""
