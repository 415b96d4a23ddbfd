"""What would help, where the data cannot tell two things apart."""

import math
from typing import Any

import pandas as pd


def sentence(row: Any) -> str:
    """Returns advice for a row of `stats.compare`, or nothing if it has none."""
    seeds, groups = getattr(row, "seeds_needed", math.nan), getattr(row, "groups_needed", math.nan)
    if pd.isna(groups):
        return ""
    if seeds > 0:
        return f"If the difference is real, about {seeds:.0f} seeds would show it."
    about_seeds = "More seeds would not help."
    if pd.isna(seeds):
        about_seeds = "A second seed would show whether more seeds can help."
    if groups > 0:
        return f"{about_seeds} If the difference is real, about {groups:.0f} groups would show it."
    return "The difference is so small that no practical number of seeds or groups would show it."
