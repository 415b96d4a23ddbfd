"""`jaxaudio inspect`."""

import argparse
import hashlib
import json
import os
import tempfile
from pathlib import Path

from jaxaudio.data import inspection, lookup
from jaxaudio.report import inspection as pages
from jaxaudio.report import summary
from jaxaudio.storage import cache, files

_MOST_LISTED = 30


def main(args: argparse.Namespace) -> int:
    files.check_new(args.output)
    listing = lookup.listing(args.data, args.source, args.read_as)
    found = inspection.inspect(listing)
    print(_as_json(found) if args.json else _as_text(found))
    if args.output:
        files.write(page := args.output, pages.inspection(found).encode())
    elif not args.json:
        page = _keep(pages.inspection(found).encode(), listing.source)
    if not args.json:
        print(f"A page with examples to hear: {page.resolve()}")
    return 0


def _as_json(found: inspection.Inspection) -> str:
    described = {
        "clips": int(found.classes.clips.sum()),
        "classes": found.classes.clips.to_dict(),
        "problems": found.problems.to_dict("records"),
        "notes": found.notes,
        "left_out": found.left_out,
    }
    return json.dumps(described, indent=2)


def _as_text(found: inspection.Inspection) -> str:
    lines = [f"{found.name}: {found.classes.clips.sum()} {found.unit}."]
    lines.append(summary.columns(found.classes.rename(columns={"clips": found.unit})))
    lines += [f"Note: {note}" for note in found.notes]
    lines.append(f"Problems: {len(found.problems) or 'none found'}.")
    lines += [f"  {row.path} {row.problem}" for row in found.problems[:_MOST_LISTED].itertuples()]
    return "\n".join(lines)


def _keep(page: bytes, source: Path) -> Path:
    """Writes a page to the cache, or else to a temporary folder that outlasts the command."""
    name = f"{hashlib.sha256(os.fsencode(source)).hexdigest()[:12]}.html"
    try:
        files.write(path := cache.home() / "pages" / name, page)
    except OSError:
        files.write(path := Path(tempfile.mkdtemp(prefix="jaxaudio-"), name), page)
    return path
