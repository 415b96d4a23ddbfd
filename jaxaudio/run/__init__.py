"""From a config and data to a stored run. No package before this one reads a config."""
