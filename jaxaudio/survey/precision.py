"""How many detections are right, from verdicts on a sample that is stratified by score.

Each row has a lot, which looks random but follows from the row itself. Within a stratum, rows are
sampled in the order of their lots. So the sample is the same after a restart, or in a second tab.
"""

import numpy as np
import pandas as pd
import scipy
from jaxtyping import Float, Int, UInt64

from jaxaudio.data.labels import UNSURE
from jaxaudio.survey.ledger import MEASURE

EDGES = np.array([0, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99])  # Each one's lowest.
# What is known of a row. The first three are in the sample. One that is `LEFT_OUT` would be, but
# was added since, or could not be played.
RIGHT, WRONG, UNDECIDED, KNOWN_RIGHT, KNOWN_WRONG, LEFT_OUT, UNKNOWN = range(7)
_TAIL = 0.025
Tally = Int[np.ndarray, "groups strata states"]


def strata(scores: Float[np.ndarray, " rows"]) -> Int[np.ndarray, " rows"]:
    return np.searchsorted(EDGES, scores, "right") - 1


def lots(rows: pd.DataFrame, paths: pd.Series) -> UInt64[np.ndarray, " rows"]:
    """Stored verdicts rest on exactly these. They stay as a table grows, or is sorted or moved."""
    names = [path.replace("\\", "/").rpartition("/")[2] for path in paths.tolist()]
    texts = [np.array(own, object) for own in (names, rows.label.cat.categories)]
    of_name, of_label = map(pd.util.hash_array, texts)
    mixed = of_name[rows.recording] + 3 * of_label[rows.label.cat.codes]
    for number in (100 * rows.start_s, 100 * rows.score):
        mixed = pd.util.hash_array(mixed + number.round().to_numpy(np.uint64))
    return mixed


def states(rows: pd.DataFrame, verdicts: pd.DataFrame) -> Int[np.ndarray, " rows"]:
    """Says what is known of each of one class's rows, which have their `stratum` and `lot`.

    If all of them have verdicts, no sample is needed, and all count as one.
    """
    places = rows.index.get_indexer(verdicts.index)
    said, places = verdicts[places >= 0], places[places >= 0]
    is_sampled = (said.queue == MEASURE).to_numpy() | (len(said) == len(rows))
    truths = said.truth.to_numpy()
    kinds = [truths == rows.label.iloc[places].to_numpy(), truths != UNSURE]
    stratum, lot, reached = rows.stratum.to_numpy(), rows.lot.to_numpy(), np.zeros(len(EDGES), "u8")
    np.maximum.at(reached, stratum[places[is_sampled]], lot[places[is_sampled]])
    found = np.where(lot <= reached[stratum], LEFT_OUT, UNKNOWN)
    found[places] = np.where(
        is_sampled,
        np.select(kinds, [RIGHT, WRONG], UNDECIDED),
        np.select(kinds, [KNOWN_RIGHT, KNOWN_WRONG], UNKNOWN),
    )
    return found


def tally(
    stratum: Int[np.ndarray, " rows"],
    state: Int[np.ndarray, " rows"],
    group: Int[np.ndarray, " rows"] | int = 0,
    groups: int = 1,
) -> Tally:
    shape = groups, len(EDGES), UNKNOWN + 1
    cells = (group * shape[1] + stratum) * shape[2] + state
    return np.bincount(cells, minlength=np.prod(shape)).reshape(shape)


def estimate(counts: Tally) -> pd.DataFrame:
    """Returns each group's `rows`, how many were `sampled`, and how many are `right`.

    The 95% interval from `low` to `high` is Korn and Graubard's: Clopper and Pearson's for the
    sample's effective size. It rests only on the group's own rows. Each of its ends takes the
    unsure rows, and the strata that have no sample, at their worst. For `right`, such a stratum
    has the share that it has in the other groups.
    """
    right, wrong, undecided = (counts[..., state] for state in (RIGHT, WRONG, UNDECIDED))
    rows, sampled = counts.sum(axis=2), right + wrong + undecided
    rest = np.where(sampled > 0, rows - sampled, 0)
    unsampled = np.where(sampled == 0, rows, 0).sum(axis=1)
    low = right.sum(axis=1) + _least(right, sampled, rest)
    most_of_rest = rest.sum(axis=1) - _least(wrong, sampled, rest)
    high = (right + undecided).sum(axis=1) + most_of_rest + unsampled

    shares = _shares(counts)
    shares = np.where(np.isnan(shares), _shares(counts.sum(axis=0, keepdims=True)), shares)
    best = np.where(rows > 0, rows * shares, 0).sum(axis=1)
    bounds = {"low": np.floor(low + 1e-9), "high": np.ceil(high - 1e-9)}
    sizes = {"rows": rows.sum(axis=1), "sampled": sampled.sum(axis=1)}
    return pd.DataFrame(sizes | {"right": best} | bounds)


def count(counts: Tally) -> pd.DataFrame:
    """Returns the `estimate`s of one class's groups, within what any verdict has made certain."""
    found = estimate(counts)
    surely = counts[..., [RIGHT, KNOWN_RIGHT]].sum(axis=(1, 2))
    at_most = found.rows - counts[..., [WRONG, KNOWN_WRONG]].sum(axis=(1, 2))
    found["right"] = found.right.mask(surely == at_most, at_most)
    return found.assign(**found[["right", "low", "high"]].clip(surely, at_most, axis=0))


def as_shares(found: pd.DataFrame) -> pd.DataFrame:
    """Makes an `estimate` one of the `precision`."""
    shares = found[["right", "low", "high"]].div(found.rows.where(found.rows > 0), axis=0)
    return found[["rows", "sampled"]].join(shares.rename(columns={"right": "precision"}))


def by_score(counts: Tally) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Returns one class's `precision` within each stratum that has rows, and from each upwards."""
    index = np.arange(len(EDGES))
    has_rows = counts[0].any(axis=1)

    def over(is_included: np.ndarray) -> pd.DataFrame:
        return as_shares(estimate(counts * is_included[..., None])).set_axis(EDGES)[has_rows]

    return over(index == index[:, None]), over(index >= index[:, None])


def threshold(upwards: pd.DataFrame, wanted: float, column: str = "precision") -> float | None:
    """Returns the lowest score from which the precision, or its interval's `low`, is as wanted."""
    reaching = upwards.index[upwards[column] >= wanted - 1e-9]
    return float(reaching.min()) if len(reaching) else None


def _shares(counts: Tally) -> Float[np.ndarray, "groups strata"]:
    decided = counts[..., RIGHT] + counts[..., WRONG]
    return counts[..., RIGHT] / np.where(decided > 0, decided, np.nan)


def _least(
    hits: Int[np.ndarray, "groups strata"],
    sampled: Int[np.ndarray, "groups strata"],
    rest: Int[np.ndarray, "groups strata"],
) -> Float[np.ndarray, " groups"]:
    """Returns a lower bound for the hits among the rest of the rows."""
    found, has_any = np.zeros(len(rest)), (hits * rest).any(axis=1)
    hits, sampled, rest = hits[has_any], np.maximum(sampled[has_any], 1), rest[has_any]
    total = rest.sum(axis=1)
    weights = rest / total[:, None]
    # A few verdicts that agree do not show that a stratum has no variance.
    cautious = (hits + 0.5) / (sampled + 1)
    variances = cautious * (1 - cautious) * (1 / sampled + 1 / np.maximum(rest, 1))
    overall = (weights * cautious).sum(axis=1)
    size = overall * (1 - overall) / (weights**2 * variances).sum(axis=1)
    share = np.minimum((weights * hits / sampled).sum(axis=1), 1)
    found[has_any] = total * scipy.special.betaincinv(size * share, size * (1 - share) + 1, _TAIL)
    return found
