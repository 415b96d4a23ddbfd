"""A run as one ONNX file, from samples to scores (docs/reference/export.md)."""
