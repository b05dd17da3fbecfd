"""A file of cluster names, as people save it."""

import pytest

from fedsc.errors import InputError
from fedsc_cli.network.names_file import read_cluster_names

NAMES = {0: "T cell, naïve", 2: "=B"}


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ('label,name\n0,"T cell, naïve"\n2,=B\n', "utf-8"),
        ('0, "T cell,\u00a0naïve"\r\n\r\n2, =B ', "utf-8-sig"),
        ("Label;Name;\r\n0;T cell, naïve;\r\n2;=B;\r\n;;\r\n", "cp1252"),
        ("sep=;\n0;T cell, naïve\n2;=B\n", "utf-8"),
        ("name\tcluster\nT cell, naïve\t0.0\n=B\t2.0\n", "utf-16"),
        ('"","label","name"\n"1",0,"T cell, naïve"\n"2",2,"=B"\n', "utf-8"),
        ('cluster,rows,name\n0,12,"T cell, naïve"\n2,30,\'=B\n', "utf-8"),
        ('cluster,cell type\n0,"T cell, naïve"\n2,=B\n2,=B\n', "utf-8"),
    ],
)
def test_it_gives_the_clean_files_names(tmp_path, text, encoding):
    (tmp_path / "names.csv").write_bytes(text.encode(encoding))
    assert read_cluster_names(tmp_path / "names.csv") == NAMES


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", "names no cluster"),
        ("label,name\n", "names no cluster"),
        ("T cell\nB cell\n", 'line 1: "T cell" is not a cluster\'s number'),
        ("0\n1\n", "names no cluster"),
        ("0,T cell, naive\n", "line 1 has over 2 cells"),
        ("label,name\n0,T\n0,B\n", "line 3 gives cluster 0 a second name"),
        ("id,label,confidence\na,0,1\n", 'no column "name"'),
        ('0,"T cell\n1,B\n', "opens a quote"),
    ],
)
def test_a_fault_names_its_line(tmp_path, text, words):
    (tmp_path / "names.csv").write_text(text)
    with pytest.raises(InputError, match=words):
        read_cluster_names(tmp_path / "names.csv")
