import numpy as np
import pandas as pd
import pytest

from jaxaudio.report import answer
from jaxaudio.storage import studies
from jaxaudio.studies import Cell, Study, findings
from jaxaudio.studies.cells import Trained


def trained(arm, validation, test, seconds=1.0, growth=1):
    """A cell with these accuracies on two folds of 100 clips, for both of two seeds."""
    seed, fold, clip = np.indices((2, 2, 100)).reshape(3, -1)
    right = clip < 100 * np.array(test)[fold]
    predictions = {"seed": seed, "fold": fold, "group": 100 * fold + clip, "label": clip % 2}
    predictions["predicted"] = (clip + ~right) % 2
    results = {"seed": [0, 0, 1, 1], "fold": [0, 1, 0, 1], "validation": [*validation] * 2}
    results |= {"validation_loss": 1.0, "train_seconds": seconds}
    columns = {"cell": f"{arm}{test}", "growth": growth, "weights": 1, "collapsed": 0}
    return Cell(arm), Trained(columns, pd.DataFrame(results), pd.DataFrame(predictions))


def analyse(*pairs, **options):
    cells, outcomes = zip(*pairs, strict=True)
    return studies.Findings({}, **findings.tables(Study("?", cells, **options), outcomes))


def test_each_fold_chooses_on_its_own_validation_clips_and_never_on_test():
    row, _ = findings.choose(
        [
            trained("a", validation=(0.9, 0.5), test=(0.1, 0.2)),
            trained("a", validation=(0.5, 0.6), test=(0.3, 0.4)),
            trained("a", validation=(0.4, 0.4), test=(0.9, 0.9)),
        ]
    )
    assert (row["accuracy"], row["picked_on_test"]) == pytest.approx((0.25, 0.9))


def test_the_answer_says_what_won_by_how_much_and_whether_the_data_can_tell():
    study = analyse(
        trained("poor", (0.3, 0.3), (0.3, 0.3)),
        trained("close", (0.7, 0.7), (0.8, 0.79)),
        trained("best", (0.8, 0.8), (0.8, 0.8)),
        trained("lucky", (0.6, 0.6), (1, 1)),
    )
    won, verdict = answer.sentences(study)
    assert won.startswith("“best” won on the validation clips, and scored 0.800")
    assert "0.005 above the runner-up, “close”" in won
    for words in ("better than “poor”.", "worse than “lucky”.", "cannot tell it from “close”."):
        assert words in verdict


def test_a_budget_admits_only_the_cells_within_it():
    table = analyse(
        trained("quick", (0.5, 0.5), (0.5, 0.5), seconds=2),
        trained("slow", (0.6, 0.6), (0.6, 0.6), seconds=9),
        trained("large", (0.7, 0.7), (0.7, 0.7), seconds=9, growth=3),
        budget_seconds=(1.0, 5.0, 10.0),
        budget_growth=(1, 3),
    ).budgets
    assert table.usual_arm.fillna("").tolist() == ["", "", "quick", "quick", "slow", "large"]
