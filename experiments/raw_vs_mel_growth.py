"""Does a learned first layer catch up with a spectrogram as the data grow?

jaxaudio study raw_vs_mel_growth DATA --workdir=DIR
"""

from jaxaudio.studies import Figure, Setting, Study


def get_study(setting: Setting) -> Study:
    cells = setting.growing("Spectrogram", setting.recipe("scratch"))
    cells += setting.growing("Waveform", setting.recipe("raw"))
    figures = [Figure("lines", "Accuracy as the data grow", "train_clips", by="recipe")]
    return Study(
        "Does a learned first layer catch up with a spectrogram as data grow?", cells, figures
    )
