"""With how many clips does training from scratch catch up with a pretrained network?

jaxaudio study pretraining DATA --workdir=DIR
jaxaudio study pretraining DATA --config=birdnet --config.frontend.file=MODEL.tflite --workdir=DIR
"""

from jaxaudio.studies import Cell, Figure, Setting, Study

CLIPS_PER_CLASS = (2, 5, 10, None)


def get_study(setting: Setting) -> Study:
    quick = setting.recipe("quick")
    recipes = {"From scratch": setting.recipe("scratch"), "Built-in ear": quick}
    if setting.config.frontend.name == "pretrained":
        # The base config's own network, under the same linear model as the ear.
        recipes["Pretrained"] = {key: own for key, own in quick.items() if key != "frontend"}
    cells = []
    for name, changes in recipes.items():
        for count in CLIPS_PER_CLASS:
            arm = f"{name}, {count} clips a class" if count else f"{name}, all clips"
            # Few clips need many epochs, so those follow the data at the laptop size too.
            own = {"data.clips_per_class": count, "train.epochs": None} if count else {}
            cells.append(Cell(arm, changes | own, {"recipe": name}))
    figures = [Figure("lines", "Accuracy as the data grow", "train_clips", by="recipe")]
    return Study("When does training from scratch catch up with pretraining?", cells, figures)
