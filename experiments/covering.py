"""Does the covering-number ratio predict which augmentation helps?

The ratio is measured on a mel spectrogram before any training. If the theory guides well, accuracy
falls as the ratio rises: an augmentation whose copies land in new places should help the most.

jaxaudio study covering DATA --workdir=DIR
"""

from jaxaudio.studies import Figure, Setting, Study

_AUGMENTATIONS = {
    "Stretch 10%": ("time", (1 / 1.1, 1.1)),
    "Stretch 50%": ("time", (1 / 1.5, 1.5)),
    "Pitch ±0.5": ("pitch", (-0.5, 0.5)),
    "Pitch ±2": ("pitch", (-2.0, 2.0)),
    "Pitch ±6": ("pitch", (-6.0, 6.0)),
    "Noise 40 dB down": ("snr", (35.0, 45.0)),
    "Noise 20 dB down": ("snr", (15.0, 25.0)),
    "Noise as loud": ("snr", (-5.0, 5.0)),
}


def get_study(setting: Setting) -> Study:
    # Two copies of each clip triple the updates, so the plain arm gets as many.
    epochs = {"train.epochs": 3 * setting.config.train.epochs}
    cells = [setting.on_images("Plain, 3x updates", setting.small_mel, epochs)]
    for arm, (name, amounts) in _AUGMENTATIONS.items():
        changes = {f"augment.{name}.amounts": amounts, "augment.expand": name}
        ratio = setting.covering_ratio(name, changes | {"frontend": setting.small_mel})
        cells.append(setting.on_images(arm, setting.small_mel, changes, covering_ratio=ratio))
    figures = [Figure("scatter", "Accuracy against the covering ratio", "covering_ratio")]
    return Study("Does the covering-number ratio predict which augmentation helps?", cells, figures)
