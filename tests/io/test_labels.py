import csv

import numpy as np
import pytest

from fedsc.errors import InputError
from fedsc.federated.values import Labelling
from fedsc.io import write_labels
from fedsc.io.labels import read_labels


def test_ids_stay_text_in_a_spreadsheet(tmp_path):
    ids = ["=1+1", "@SUM(A1)", " +cmd", "x;=1", "-5", "a,b", "two\nlines", "Zoë"]
    write_labels(tmp_path / "a.csv", ids, Labelling(np.arange(8) - 1, np.linspace(0, 1, 8)))
    with (tmp_path / "a.csv").open(encoding="utf-8", newline="") as file:
        header, *lines = csv.reader(file)
    assert header == ["id", "label", "confidence"]
    assert lines[0] == ["'=1+1", "-1", "0.0000"]
    assert [line[0] for line in lines[1:]] == ["'@SUM(A1)", "' +cmd", "x;'=1", *ids[4:]]


def test_names_make_a_fourth_column(tmp_path):
    labelling = Labelling(np.array([2, -1, 1]), np.ones(3), names=("B", "", "T, naive"))
    write_labels(tmp_path / "a.csv", "abc", labelling)
    lines = ["id,label,confidence,name", 'a,2,1.0000,"T, naive"', "b,-1,1.0000,", "c,1,1.0000,"]
    assert (tmp_path / "a.csv").read_text().splitlines() == lines
    assert read_labels(tmp_path / "a.csv").tolist() == [2, -1, 1]


@pytest.mark.parametrize(
    "content",
    [
        "id,label,confidence\nTotal,2,0.5\n# b,-1,0\n",
        "ID;Label;Confidence;Name\r\na;2;0,5;x\r\n;;;\r\nb;-1;0;\r\n",
        '"id"\t"label"\n"a"\t2.0\n \n"b"\t-1\n',
    ],
)
def test_labels_are_read_back_after_a_spreadsheet_has_saved_them(tmp_path, content):
    (tmp_path / "a.csv").write_bytes(content.encode("utf-8-sig"))
    assert read_labels(tmp_path / "a.csv").tolist() == [2, -1]


@pytest.mark.parametrize("line", ["Total,4,1.8", "c", "c,,", "c,1.5,1", "c,T cell,1"])
def test_a_line_that_is_no_label_is_never_counted(tmp_path, line):
    (tmp_path / "a.csv").write_text(f"id,label,confidence\na,2,0.9\nb,2,0.9\n{line}\n")
    with pytest.raises(InputError, match="line 4 is not a row"):
        read_labels(tmp_path / "a.csv")


def test_a_failed_write_leaves_the_old_file(tmp_path):
    path = tmp_path / "a.csv"
    path.write_text("old")
    with pytest.raises(ValueError, match="zip"):
        write_labels(path, ["a", "b"], Labelling(np.zeros(1, int), np.zeros(1)))
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]
    with pytest.raises(InputError, match="Cannot write"):
        write_labels(path / "below.csv", ["a"], Labelling(np.zeros(1, int), np.zeros(1)))
