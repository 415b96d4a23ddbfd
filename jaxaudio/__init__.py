"""A JAX/Flax lab for classifying sounds from little data."""
