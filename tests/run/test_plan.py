import numpy as np

from jaxaudio.augment.steps import Step
from jaxaudio.data.splits import Fold
from jaxaudio.frontends import Raw
from jaxaudio.run import plan
from jaxaudio.run.learning import Clips


def test_a_fold_trains_on_copies_of_its_own_training_clips_only():
    waves, labels = np.repeat(np.arange(6, dtype=np.float32), 3).reshape(6, 3), np.arange(6)
    folds = [Fold("1", *np.split(order, [2, 3])) for order in (np.arange(6), np.roll(labels, -1))]
    copies = [[Step("add", lambda _, wave, n=n: wave + n)] for n in (100, 200)]
    clips = Clips(None, labels, waves)
    (features, grown_labels, kept, _), grown = plan.expand(
        Raw(3), clips, folds, copies, targets=np.eye(6, dtype="f"), keep_waves=True
    )
    np.testing.assert_array_equal(features[..., 0], kept)
    np.testing.assert_array_equal(kept[:, 0] % 100, grown_labels)
    assert kept[grown[0].train, 0].tolist() == [0, 1, 100, 101, 200, 201]
    assert kept[grown[1].train, 0].tolist() == [1, 2, 101, 102, 201, 202]
    assert kept[grown[1].test, 0].tolist() == [4, 5, 0]
