"""Studies, one per file. Installed as `jaxaudio.experiments`."""
