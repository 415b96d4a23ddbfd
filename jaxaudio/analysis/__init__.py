"""What a trained network, or a front end, is invariant to."""
