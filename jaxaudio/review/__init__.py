"""Reviewing detections in the browser (docs/reference/review.md)."""
