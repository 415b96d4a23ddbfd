"""The config that did best on a study's validation clips.

The study writes this file again each time that it ends, so copy it before you change it.
"""

from ml_collections import ConfigDict

VALUES = {
    "augment": {
        "expand": "",
        "gaussian": {
            "amounts": (1.0, 2.0),
            "function": "jaxaudio.augment.waveform:gaussian",
            "unit": 3.0517578125e-05,
        },
        "online": "",
        "pitch": {"amounts": (-2.0, -1.0, 1.0, 2.0), "function": "jaxaudio.augment.waveform:pitch"},
        "probability": 0.5,
        "snr": {"amounts": (10.0, 30.0), "function": "jaxaudio.augment.waveform:snr"},
        "time": {
            "amounts": (0.6666666666666666, 1.5),
            "function": "jaxaudio.augment.waveform:time",
        },
        "uniform": {
            "amounts": (1.0,),
            "function": "jaxaudio.augment.waveform:uniform",
            "unit": 3.0517578125e-05,
        },
    },
    "data": {
        "by_overlap": False,
        "channel": None,
        "clip_seconds": 0.0125,
        "clips_per_class": None,
        "cover": False,
        "hop_seconds": None,
        "num_folds": 2,
        "sample_rate": 8000,
        "smoothing_seconds": None,
        "train_fraction": 1.0,
        "unlabelled": None,
        "validation_fraction": 0.2,
    },
    "detector": {"ear": "", "precision": None, "scenes": 640, "updates": 220},
    "ear": {"file": "", "hop": None},
    "first_seed": 0,
    "frontend": {"name": "raw"},
    "model": {
        "depth": 3,
        "filters": (2, 2, 2),
        "name": "convnet",
        "pool": 4,
        "strided": False,
        "unpooled": None,
    },
    "num_seeds": 1,
    "train": {
        "balance": None,
        "batch_size": 32,
        "decay": False,
        "dtype": "float32",
        "epochs": 3,
        "label_smoothing": 0.0,
        "learning_rate": 0.001,
        "loss": "",
        "optimizer": "adam",
        "penalty": 0.1,
        "pretrain_epochs": 0,
        "schedule": "",
        "updates": 800,
    },
}


def get_config():
    return ConfigDict(VALUES)
