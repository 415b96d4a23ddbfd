"""Do the models that the thesis left for future work beat its own?

The last two blocks give way to each new part. A control just pools over time in their place.

jaxaudio study future_work DATA --workdir=DIR
"""

from jaxaudio.studies import Cell, Figure, Setting, Study


def get_study(setting: Setting) -> Study:
    depth = {"model.depth": setting.single_depth}
    fewer = {"model.depth": max(setting.single_depth - 2, 1)}
    pooled = fewer | {"model.head": "mean_max"}
    pretrained = {"model.name": "autoencoder", "train.pretrain_epochs": 20}
    cells = [
        Cell("Thesis", depth),
        Cell("Residual and normalised", depth | {"model.norm": True, "model.residual": True}),
        Cell("Pooled over time", pooled),
        Cell("Dilated", pooled | {"model.dilated": 4}),
        Cell("Attention", fewer | {"model.head": "attention"}),
        Cell("Recurrent", fewer | {"model.head": "recurrent"}),
        Cell("Autoencoder first", pooled | pretrained),
    ]
    figures = [Figure("boxes", "Time of each model", "arm", "train_seconds")]
    return Study("Do the models that the thesis left for future work beat its own?", cells, figures)
