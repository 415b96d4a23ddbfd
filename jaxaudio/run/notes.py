"""What a user should know about how their clips were used."""

from ml_collections import FrozenConfigDict

from jaxaudio.data import copies, windows
from jaxaudio.data.examples import Examples


def about(config: FrozenConfigDict, examples: Examples) -> list[str]:
    clips, seconds = examples.clips, config.data.clip_seconds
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
    if len(copied := copies.copied(clips, examples.corpus.originals())):
        notes.append(
            f"Files that are a copy or an excerpt of another, and so share its group: "
            f"{len(copied)}, such as {copied.path.iloc[0]} and {copied.other.iloc[0]}."
        )
    rates = clips.groupby("label").sample_rate.median()
    if rates.min() < min(rates.max(), config.data.sample_rate):
        notes.append(
            "Classes were recorded at different sample rates, which can give them away. To rule "
            f"that out, set --config.data.sample_rate={rates.min():.0f}."
        )
    if not {"group", "fold", "split"} & {*clips}:
        notes.append(_about_groups(examples))
    return notes


def _about_groups(examples: Examples) -> str:
    if examples.are_windows:
        return (
            "Each recording counts as independent. If several are from one place and day, the "
            "scores may be too high for other places and days."
        )
    return (
        "Each file counts as independent. If several come from one animal or recording, the "
        "scores are too high: list them in a clips.csv with the columns path,label,group."
    )
