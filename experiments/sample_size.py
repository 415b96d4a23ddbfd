"""How much do more training clips help? (thesis figure 4.5)

On audiomnist/N8, the full size's shares are the thesis's N½, N1, N2, N4 and N8.

jaxaudio study sample_size DATA --workdir=DIR
"""

from jaxaudio.studies import Claim, Figure, Setting, Study


def get_study(setting: Setting) -> Study:
    cells = []
    for divisor in [16, 8, 4, 2, 1] if setting.full else [4, 2, 1]:
        arm = f"1/{divisor} of the clips" if divisor > 1 else "All clips"
        changes = {"data.train_fraction": setting.config.data.train_fraction / divisor}
        cells += setting.sweep(arm, changes, laptop=(-1, 0, 1))
    figures = [
        Figure("lines", "Accuracy by depth, for each sample size", "model.depth"),
        Figure("lines", "Accuracy by sample size, for each depth", "train_clips", by="model.depth"),
    ]
    claims = [Claim("Doubling the clips helps", "All clips", "1/2 of the clips")]
    return Study("How much do more training clips help?", cells, figures, claims=claims)
