"""What a trained network is invariant to: stability and covering numbers."""
