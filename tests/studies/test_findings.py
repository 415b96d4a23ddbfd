import numpy as np
import pandas as pd
import pytest

from jaxaudio.report import answer
from jaxaudio.report import pooled as pooled_report
from jaxaudio.storage import studies
from jaxaudio.studies import Cell, Claim, Study, findings, pooled, race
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
    return studies.Findings(
        {"dropped": []}, **findings.tables(Study("?", cells, **options), outcomes)
    )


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


def test_a_claim_holds_fails_is_negligible_or_stays_open():
    tests = {"a": (0.8, 0.8), "poor": (0.3, 0.3), "same": (0.8, 0.8), "near": (0.79, 0.76)}
    pairs = [("a", "poor"), ("poor", "a"), ("a", "same"), ("a", "near")]
    cells = [trained(arm, (0.5, 0.5), test) for arm, test in tests.items()]
    claims = analyse(*cells, claims=[Claim("?", *pair) for pair in pairs]).claims
    verdicts = ["holds", "does not hold", "any effect is below 0.02", "cannot tell"]
    assert [*map(answer.verdict, claims.low, claims.high, claims.p)] == verdicts
    assert answer.verdict(-0.1, 0.01, 0.2) == "any gain is below 0.02"


def test_a_pair_is_pooled_the_same_way_round_whichever_arm_won_each_set():
    sets = {}
    for name, validation, gain in [("x", 0.9, 0.2), ("y", 0.4, 0.22), ("z", 0.9, 0.18)]:
        cells = (
            trained("a", (validation,) * 2, (0.6 + gain,) * 2),
            trained("b", (0.5, 0.5), (0.6, 0.6)),
        )
        sets[name] = analyse(*cells, claims=[Claim("b wins", "b", "a")])
    found = pooled.pool(sets)
    assert found.by_set("a", "b").difference.tolist() == pytest.approx([0.2, 0.22, 0.18])
    assert found.comparisons.effect[0] == pytest.approx(0.2, abs=0.005) == -found.claims.effect[0]
    claim, winner, standing = pooled_report.sentences(found)
    assert claim.startswith("b wins: does not hold") and "do not clearly disagree" in winner
    assert standing == "The data show that it is better than “b”."


def test_sets_that_disagree_may_still_settle_their_own_average():
    sets = {}
    for name, gain in [("x", 0.6), ("y", 0.0), ("z", 0.3)]:
        cells = trained("a", (0.5, 0.5), (0.3 + gain,) * 2), trained("b", (0.5, 0.5), (0.3, 0.3))
        sets[name] = analyse(*cells, claims=[Claim("a wins", "a", "b")])
    claim, _, standing = pooled_report.sentences(pooled.pool(sets))
    assert standing.endswith("tell it from “b”. On the average of just these sets, it beats “b”.")
    assert claim.startswith("a wins: cannot tell (+0.300") and "The sets disagree" in claim
    # A t-test needs ten values to find a mean of one SD four times in five.
    assert "just these sets: holds" in claim and claim.endswith("about 10 sets would show it.")


def test_a_race_keeps_each_folds_choice_of_the_close_arms_whatever_the_test_clips_say():
    cells, outcomes = zip(
        trained("a", validation=(0.9, 0.6), test=(0.1, 0.1)),
        trained("a", validation=(0.5, 0.8), test=(0.1, 0.1)),
        trained("a", validation=(0.8, 0.7), test=(0.9, 0.9)),
        trained("close", validation=(0.92, 0.75), test=(0.1, 0.1)),
        trained("behind", validation=(0.5, 0.42), test=(1, 1)),
        strict=True,
    )
    assert race.finalists(Study("?", cells), dict(enumerate(outcomes))) == [0, 1, 3]
