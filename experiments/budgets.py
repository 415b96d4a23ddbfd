"""What is best within a budget of time and memory? (thesis tables 4.5 to 4.7)

Its cells are those of augmentation, pool_size and raw_vs_mel, so in their folder it trains nothing.

jaxaudio study budgets DATA --workdir=DIR
"""

from jaxaudio.experiments import augmentation, pool_size, raw_vs_mel
from jaxaudio.studies import Figure, Setting, Study


def get_study(setting: Setting) -> Study:
    cells = pool_size.pooled(setting) + augmentation.augmented(setting) + raw_vs_mel.mel(setting)
    unit = 60.0 if setting.full else 4.0
    return Study(
        "What is best within a budget of time and memory?",
        cells,
        [Figure("lines", "Accuracy against time", "train_seconds")],
        budget_seconds=[unit * multiple for multiple in (1, 2, 4, 8, 16)],
    )
