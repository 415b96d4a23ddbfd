"""From a table of detections and its verdicts to effort, precision and counts (docs/survey.md)."""
