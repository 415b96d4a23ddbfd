"""What a user should know about how their clips were used."""

import pandas as pd
from ml_collections import FrozenConfigDict

from jaxaudio.data import windows


def about(config: FrozenConfigDict, clips: pd.DataFrame) -> list[str]:
    """Returns the notes. `clips` is a measured listing, with the digest of each clip's `sound`."""
    seconds = config.data.clip_seconds
    use = (
        "which are used whole, in pieces"
        if config.data.cover
        else "of which the loudest part is used"
    )
    kinds = {
        f"Clips longer than {seconds:.3g} s, {use}": windows.is_long(clips, seconds),
        "Clips that are wholly silent": clips.sound.isna(),
        "Clips that repeat another's audio, and so share its group": (
            clips.sound.notna() & clips.sound.duplicated()
        ),
        "Clips whose audio also has another label": (
            clips.groupby("sound").label.transform("nunique") > 1
        ),
    }
    notes = [
        f"{kind}: {found.sum()}, such as {clips.path[found].iloc[0]}."
        for kind, found in kinds.items()
        if found.any()
    ]
    rates = clips.groupby("label").sample_rate.median()
    if rates.min() < min(rates.max(), config.data.sample_rate):
        notes.append(
            "Classes were recorded at different sample rates, which can give them away. To rule "
            f"that out, set --config.data.sample_rate={rates.min():.0f}."
        )
    if not {"group", "fold", "split"} & {*clips}:
        notes.append(
            "Each file counts as independent. If several come from one animal or recording, the "
            "scores are too high: list them in a clips.csv with the columns path,label,group."
        )
    return notes
