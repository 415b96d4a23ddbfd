"""Fills in a page's template. All text is escaped."""

from typing import Any

import jinja2
import pandas as pd


def render(template: str, **context: Any) -> str:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("jaxaudio", "report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters["score"] = lambda x, form=".3f": "n/a" if pd.isna(x) else format(x, form)
    return templates.get_template(f"{template}.html.jinja").render(context)
