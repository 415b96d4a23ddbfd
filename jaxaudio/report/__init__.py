"""The HTML page and the terminal summary, drawn from a run folder alone."""
