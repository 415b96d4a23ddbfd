"""From a table of detections and its verdicts to effort, precision and counts.

See docs/reference/survey.md.
"""
