"""With how many clips does training from scratch catch up with pretrained embeddings?

jaxaudio study pretraining DATA --config=pretrained --workdir=DIR
"""

from jaxaudio.studies import Figure, Setting, Study


def get_study(setting: Setting) -> Study:
    # The base config's own network, if it names one.
    given = setting.config.frontend.name == "pretrained"
    cells = setting.growing("From scratch", setting.recipe("default"))
    cells += setting.growing("Pretrained", {} if given else setting.recipe("pretrained"))
    figures = [Figure("lines", "Accuracy as the data grow", "train_clips", by="recipe")]
    return Study(
        "When does training from scratch catch up with pretrained embeddings?", cells, figures
    )
