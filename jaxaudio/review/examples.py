"""The user's own labelled calls, to show beside the detections."""

from pathlib import Path

from jaxaudio.review.clips import Span


def of(data: Path) -> dict[str, Span]:
    """Returns a clip of each class that is of its usual length."""
    from jaxaudio.data import dataset, lookup  # Slow to import, and seldom needed here.

    clips = dataset.Corpus(lookup.listings([data], loose=True)).clips
    in_order = clips.assign(seconds=dataset.durations(clips)).sort_values("seconds")
    middles = (own.iloc[len(own) // 2] for _, own in in_order.groupby("label"))
    return {
        own.label: Span(
            own.file,
            float(own.start / own.sample_rate),
            float(own.stop / own.sample_rate),
            channel=int(own.channel),
        )
        for own in middles
    }
