"""The complex autoencoder's own run, and aligning music and finding its repeats with it."""
