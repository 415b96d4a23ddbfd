"""Training: one replica as a pure function, many over the devices, and the run folder."""
