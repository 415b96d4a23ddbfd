"""Signal processing in jnp: pure, differentiable, and for one clip at a time."""
