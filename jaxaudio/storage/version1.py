"""Checks a run folder of format version 1, which has no checksums, against itself."""

import re
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import log_softmax

from jaxaudio.storage import files

_KEYS = {"data": str, "classes": list, "folds": list, "split_rule": str, "notes": list}
_SECTIONS = ("data", "augment", "frontend", "model", "train")
# Each table's columns of text, and of numbers.
_COLUMNS = {
    "data": ("path label file_digest", "clip group start_s end_s sample_rate"),
    "splits": ("fold side", "clip"),
    "history": ("fold side", "seed epoch loss accuracy"),
    "predictions": ("fold path label predicted", "seed confidence clip"),
    "results": ("fold", "seed accuracy macro_f1 train_seconds"),
    "baselines": ("fold predicted", "clip"),
    "filters": ("fold", "seed band centre_hz bandwidth_hz averaging_s first_centre_hz"),
}
_OPTIONAL = ("baselines", "filters")
_AUTOENCODER_COLUMNS = {
    "history": ("fold", "seed epoch loss"),
    "results": ("fold", "seed loss learned_distance random_distance input_distance"),
}
_MAY_BE_EMPTY = {"accuracy", "macro_f1", "loss"}  # For a network that diverged.
_ZEROED = re.compile(rb"\0{128}")  # Weights that start at random never end as 32 zeros in a row.
_RANDOM_START = re.compile(r"(block\d+|all_bands|hidden\d*)/kernel|bases")


def check(workdir: Path, manifest: dict[str, Any]) -> None:
    """Raises a `UserError` that names the first file that is damaged or contradicts the others."""
    is_classifier = "examples" not in manifest
    with files.intact(workdir / "run.json"):
        _check_manifest(manifest, is_classifier)
    tables = {}
    for name, columns in (_COLUMNS if is_classifier else _AUTOENCODER_COLUMNS).items():
        with files.intact(workdir / f"{name}.csv") as path:
            if name not in _OPTIONAL or path.exists():
                tables[name] = _table(path, *map(str.split, columns))
    for path in sorted(workdir.glob("weights/seed*")):
        with files.intact(path):
            for name, weights in files.read_arrays(path).items():
                if _RANDOM_START.fullmatch(name):
                    _require(not _ZEROED.search(weights.tobytes()), f"part of {name} is zeroed")
    if is_classifier:
        _check_clips(workdir, manifest, tables)
        _check_networks(workdir, manifest, tables)


def _check_manifest(manifest: dict[str, Any], is_classifier: bool) -> None:
    for key, kind in (_KEYS if is_classifier else {"data": str}).items():
        _require(isinstance(manifest[key], kind), f"its {key} is no {kind.__name__}")
    config = manifest["config"]
    _require(all(isinstance(config[name], dict) for name in _SECTIONS), "its config is not whole")
    numbers = [config["num_seeds"], config["first_seed"], config["train"]["epochs"]]
    if is_classifier:
        numbers += [config["data"]["sample_rate"], config["data"]["clip_seconds"]]
    _require(np.isfinite(numbers).all(), "its config is not whole")
    _require({"kernel", "devices", "versions"} <= manifest.keys(), "it does not say where it ran")


def _table(path: Path, texts: list[str], numbers: list[str]) -> pd.DataFrame:
    _require(path.read_bytes().endswith(b"\n"), "it is cut short")
    table = files.read_table(path)
    for column in texts + numbers:
        is_filled = table[column].notna().all()
        _require(is_filled or column in _MAY_BE_EMPTY, f"its column {column} has gaps")
    table[numbers].astype(float)  # Raises if one is text.
    return table


def _check_clips(workdir: Path, manifest: dict[str, Any], tables: dict[str, pd.DataFrame]) -> None:
    data, splits = tables["data"], tables["splits"]
    with files.intact(workdir / "data.csv"):
        in_order = data["clip"].tolist() == list(range(len(data)))
        _require(in_order and splits["clip"].max() < len(data), "it lacks clips of splits.csv")
        labels = manifest.get("sounds") or manifest["classes"]
        _require({*data.label} == {*labels}, "its labels are not those of run.json")
    with files.intact(workdir / "splits.csv"):
        _require([*splits.fold.unique()] == manifest["folds"], "its folds are not run.json's")
    if "baselines" in tables:
        with files.intact(workdir / "baselines.csv"):
            tested = splits["clip"][splits.side == "test"].tolist()
            _require(tables["baselines"]["clip"].tolist() == tested, "it differs from splits.csv")


def _check_networks(
    workdir: Path, manifest: dict[str, Any], tables: dict[str, pd.DataFrame]
) -> None:
    results, config = tables["results"], manifest["config"]
    with files.intact(workdir / "results.csv"):
        expected = manifest["folds"] * min(config["num_seeds"], len(results) + 1)
        _require(results.fold.tolist() == expected, "it lacks a row for each network")
    with files.intact(workdir / "scores.safetensors") as path:
        scores = files.read_arrays(path) if path.exists() else None
    tested = tables["splits"].query("side == 'test'").groupby("fold")["clip"].agg(list)
    predictions, history = (tables[n].groupby(["seed", "fold"]) for n in ("predictions", "history"))
    for row in results.dropna(subset="accuracy").itertuples():
        network = f"seed {row.seed} on fold {row.fold}"
        with files.intact(workdir / "history.csv"):
            last = history.get_group((row.seed, row.fold)).iloc[-1]
            is_whole = last.epoch >= config["train"]["epochs"] and last.side == "test"
            _require(is_whole, f"it ends early for {network}")
        with files.intact(workdir / "predictions.csv"):
            own = predictions.get_group((row.seed, row.fold))
            _require(own["clip"].tolist() == tested[row.fold], "it differs from splits.csv")
            labels = tables["data"].label[own["clip"]].tolist()
            _require(own.label.tolist() == labels, "its labels differ from data.csv")
            agrees = np.isclose((own.label == own.predicted).mean(), row.accuracy)
            _require(agrees, f"it differs from results.csv for {network}")
        if scores is not None:
            with files.intact(workdir / "scores.safetensors"):
                logits = scores[f"seed{row.seed}-fold{manifest['folds'].index(row.fold) + 1}"]
                _require(_explain(logits, own, manifest), "it differs from predictions.csv")


def _explain(logits: np.ndarray, predictions: pd.DataFrame, manifest: dict[str, Any]) -> bool:
    """Says whether these are the logits that the predictions' confidences came from."""
    if "sounds" in manifest:
        log_chances = -np.logaddexp(0, -np.abs(logits)).sum(axis=1)
    else:
        said = pd.Index(manifest["classes"]).get_indexer(predictions.predicted)
        log_chances = log_softmax(logits, axis=1)[np.arange(len(logits)), said]
    return np.allclose(np.exp(log_chances), predictions.confidence, atol=1e-4)


def _require(holds: Any, otherwise: str) -> None:
    if not holds:
        raise ValueError(otherwise)
