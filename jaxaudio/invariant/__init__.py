"""Learned invariance: training the complex autoencoder, then aligning and finding repeats."""
