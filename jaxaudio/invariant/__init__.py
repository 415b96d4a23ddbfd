"""Learned invariance: training the complex autoencoder, and aligning and finding repeats with it."""
