"""`jaxaudio survey`."""

import argparse

from jaxaudio.errors import UserError
from jaxaudio.report import survey as page
from jaxaudio.storage import claims
from jaxaudio.survey import counts, output, sites

_MOST_LISTED = 10


def main(args: argparse.Namespace) -> int:
    output.check(args.output)
    layout = sites.Layout(args.deployments, args.zone, args.day_starts)
    thresholds = dict(map(_threshold, args.threshold))
    survey = counts.survey(args.table, args.audio, layout, thresholds, args.precision)
    output.write(args.output, survey, page.html(survey))

    heard = survey.recordings
    hours = heard.seconds.sum() / 3600
    print(f"Recordings: {len(heard)}, of {hours:.4g} h. Sites: {heard.site.nunique()}.")
    for row in survey.by_class.nlargest(_MOST_LISTED, "detections").itertuples():
        corrected = (
            f" Corrected: {row.corrected:.0f} (95% interval {row.low:.0f} to {row.high:.0f})."
        )
        said = f"{row.label}: {row.detections} detections, {row.confirmed} confirmed."
        print(said + (corrected if row.sampled and row.corrected >= 0 else ""))
    for note in page.notes(survey):
        print(f"Note: {note}")
    print(f"Report: {(args.output / claims.REPORT).resolve()}")
    return 0


def _threshold(text: str) -> tuple[str | None, float]:
    label, _, score = text.rpartition("=")
    try:
        return label or None, float(score)
    except ValueError as error:
        raise UserError(
            f"--threshold is {text!r}. Give a score, such as 0.8 or owl=0.8."
        ) from error
