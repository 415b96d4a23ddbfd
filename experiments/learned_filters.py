"""Are learned filters better than a fixed bank, or than the mel spectrogram that it matches?

jaxaudio study learned_filters DATA --workdir=DIR
jaxaudio study learned_filters voice.csv --config=voice --workdir=DIR
"""

from jaxaudio.studies import Claim, Figure, Setting, Study


def get_study(setting: Setting) -> Study:
    own = setting.config.frontend.to_dict()  # The config's own bands come first.
    shared = ("n_fft", "hop", "bands", "low_hz", "high_hz")
    mel = setting.small_mel | {key: own[key] for key in shared if key in own}
    cells = [
        setting.on_images("Mel", mel),
        setting.on_images("Fixed filters", mel | {"name": "adaptive", "learn": False}),
        setting.on_images("Learned filters", mel | {"name": "adaptive"}),
    ]
    figures = [Figure("boxes", "Accuracy of single networks", "arm")]
    claims = [
        Claim("A time-averaged filter bank beats mel", "Fixed filters", "Mel"),
        Claim("Learned filters beat fixed ones", "Learned filters", "Fixed filters"),
    ]
    return Study("Are learned filters better than fixed ones?", cells, figures, claims=claims)
