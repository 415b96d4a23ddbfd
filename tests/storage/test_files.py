import os

import numpy as np
import pandas as pd
import pytest

from jaxaudio.storage import files


def test_text_survives_a_table_and_is_never_a_formula(tmp_path):
    labels = ["=1+1", "'=1+1", "@a", "-x", "+b", "-1", "007", "NA", 'a,"b"\nc', "鳥", "'a"]
    files.write_table(tmp_path / "t.csv", pd.DataFrame({"label": labels}))
    assert files.read_table(tmp_path / "t.csv").label.tolist() == labels
    stored = pd.read_csv(tmp_path / "t.csv").label.tolist()
    assert stored[:6] == ["'=1+1", "''=1+1", "'@a", "'-x", "'+b", "-1"]


def test_a_transposed_array_is_not_scrambled(tmp_path):
    array = np.arange(6.0).reshape(2, 3).T
    files.write_arrays(tmp_path / "a", {"a": array})
    np.testing.assert_array_equal(files.read_arrays(tmp_path / "a")["a"], array)


def test_a_failed_write_leaves_the_old_content(tmp_path, monkeypatch):
    def fail(_):
        raise OSError("No space left on device")

    files.write(tmp_path / "a", b"old")
    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(OSError, match="No space"):
        files.write(tmp_path / "a", b"new")
    assert (tmp_path / "a").read_bytes() == b"old"
