"""Does a complex autoencoder's front end help when few clips have labels?

It learns from all the training side's audio, and the classifier from a share of its labels. Two
controls have the same classifier: random bases, and the constant-Q image itself.

jaxaudio study few_labels DATA --workdir=DIR
"""

from jaxaudio.studies import Figure, Setting, Study


def get_study(setting: Setting) -> Study:
    learned = setting.recipe("cae_frontend")
    untrained = learned | {"train.pretrain_epochs": None}
    plain = untrained | {"frontend": learned["frontend"] | {"name": "octaves"}}
    recipes = {"Learned bases": learned, "Random bases": untrained, "Constant Q": plain}
    cells = [cell for name, own in recipes.items() for cell in setting.growing(name, own)]
    figures = [Figure("lines", "Accuracy by the number of labels", "train_clips", by="recipe")]
    return Study("Does a complex autoencoder's front end help with few labels?", cells, figures)
