"""Reviewing detections in the browser (docs/review.md)."""
