"""A recording's embeddings as a table: a row for each window, or for each step of the ear."""

import numpy as np
import pandas as pd

from jaxaudio.data import audio
from jaxaudio.frontends.ear import Ear
from jaxaudio.predict import stream
from jaxaudio.run import networks
from jaxaudio.run.listener import Embedder
from jaxaudio.run.model import Model


def table(model: Model | Embedder, sound: audio.Sound, hop_s: float, channel: int) -> pd.DataFrame:
    """Returns numbered columns, and `start_s` and `end_s`."""
    rate = sound.sample_rate
    blocks = stream.apply(
        model, model.embeddings, sound.blocks(), sample_rate=rate, hop_s=hop_s, channel=channel
    )
    starts, stops, values = map(np.concatenate, zip(*blocks, strict=True))
    starts_s, ends_s = starts / rate, stops / rate
    frontend = networks.frontend(model.config)
    if not (isinstance(model, Embedder) and isinstance(frontend, Ear) and frontend.per_frame):
        return pd.DataFrame(values.reshape(len(values), -1)).assign(start_s=starts_s, end_s=ends_s)

    step_s = frontend.step / frontend.sample_rate
    firsts_s = starts_s[:, None] + step_s * np.arange(values.shape[1])
    lasts_s = np.minimum(firsts_s + step_s, ends_s[:, None])
    # Where windows overlap, a moment is taken from the earlier one.
    is_new = (firsts_s < lasts_s) & (lasts_s > np.append(0, ends_s[:-1])[:, None])
    return pd.DataFrame(values[is_new]).assign(start_s=firsts_s[is_new], end_s=lasts_s[is_new])
