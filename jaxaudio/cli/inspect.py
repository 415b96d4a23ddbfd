"""`jaxaudio inspect`."""

import argparse
import hashlib
import json
import os

from jaxaudio import cache
from jaxaudio.data import inspection, lookup
from jaxaudio.report import review, summary
from jaxaudio.train import files

_MOST_LISTED = 30


def main(args: argparse.Namespace) -> int:
    files.check_new(args.output)
    listing = lookup.listing(args.data, args.source)
    found = inspection.inspect(listing)
    name = hashlib.sha256(os.fsencode(listing.source)).hexdigest()[:12]
    page = args.output or cache.folder() / "pages" / f"{name}.html"
    if args.output or not args.json:
        files.write(page, review.inspection(found).encode())
    if args.json:
        described = {
            "clips": len(listing.clips),
            "classes": found.classes.clips.to_dict(),
            "problems": found.problems.to_dict("records"),
            "notes": found.notes,
        }
        print(json.dumps(described, indent=2))
        return 0

    print(f"{found.name}: {len(listing.clips)} clips.\n{summary.columns(found.classes)}")
    for note in found.notes:
        print(f"Note: {note}")
    print(f"Problems: {len(found.problems) or 'none found'}.")
    for row in found.problems[:_MOST_LISTED].itertuples():
        print(f"  {row.path} {row.problem}")
    print(f"All of it, with examples: {page.resolve()}")
    return 0
