import csv

import numpy as np
import pytest

from fedsc.errors import InputError
from fedsc.federated.values import Labelling
from fedsc.io import write_labels


def test_ids_stay_text_in_a_spreadsheet(tmp_path):
    ids = ["=1+1", "@SUM(A1)", " +cmd", "x;=1", "-5", "a,b", "two\nlines", "Zoë"]
    write_labels(tmp_path / "a.csv", ids, Labelling(np.arange(8) - 1, np.linspace(0, 1, 8)))
    with (tmp_path / "a.csv").open(encoding="utf-8", newline="") as file:
        header, *lines = csv.reader(file)
    assert header == ["id", "label", "confidence"]
    assert lines[0] == ["'=1+1", "-1", "0.0000"]
    assert [line[0] for line in lines[1:]] == ["'@SUM(A1)", "' +cmd", "x;'=1", *ids[4:]]


def test_a_failed_write_leaves_the_old_file(tmp_path):
    path = tmp_path / "a.csv"
    path.write_text("old")
    with pytest.raises(ValueError, match="zip"):
        write_labels(path, ["a", "b"], Labelling(np.zeros(1, int), np.zeros(1)))
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]
    with pytest.raises(InputError, match="Cannot write"):
        write_labels(path / "below.csv", ["a"], Labelling(np.zeros(1, int), np.zeros(1)))
