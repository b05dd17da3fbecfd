import bz2
import csv
import gzip
import lzma

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from fedsc.errors import InputError
from fedsc.io import ReadOptions, Recipe, prepare, read_table

CLEAN = "id,TP53,EGFR,µg\n007,1.5,-2,1234.5\nb,0.25,3,6\nc,4,5e-3,7\n"
VALUES = [[1.5, -2, 1234.5], [0.25, 3, 6], [4, 0.005, 7]]
GERMAN = CLEAN.replace(",", ";").replace(".", ",")


SAVED_AGAIN = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "pipes": CLEAN.replace(",", "|"),
    "aligned": CLEAN.replace(",", "   "),
    "padded": CLEAN.replace(",", " , "),
    "decimal commas": GERMAN,
    "grouped by points": GERMAN.replace("1234", "1.234"),
    "grouped by commas": CLEAN.replace("1234.5", '"1,234.5"'),
    "grouped by spaces": GERMAN.replace("1234", "1\u202f234"),
    "typeset minus": CLEAN.replace("-2", "\u22122"),
    "plus sign": CLEAN.replace(",3,", ",+3,"),
    "sep line": "sep=;\n" + GERMAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "bom": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.encode("utf-16"),
    "cp1252": CLEAN.encode("cp1252"),
    "gzip": gzip.compress(CLEAN.encode()),
    "bzip2": bz2.compress(CLEAN.encode()),
    "xz": lzma.compress(CLEAN.encode()),
    "title": "Table 1: expression, by patient\n\n" + CLEAN,
    "padded title": "Table 1,,,\nExported:,2024-01-31,,\n,,,\n" + CLEAN,
    "comments": "# made by a, b, c and d\n" + CLEAN.replace("b,", "# checked\nb,"),
    "commented header": "# " + CLEAN,
    "empty rows": CLEAN.replace("\nb", "\n\n,,,\nb") + ",,,\n",
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "footnote": CLEAN + "\n* measured twice in 2023,,,\n",
    "footnote at the right": CLEAN + ",,,Source: our lab\n",
    "totals": CLEAN + "Total,5.75,1.005,1247.5\n",
    "header again": CLEAN.replace("c,", CLEAN.splitlines()[0] + "\nc,"),
    "short header of R": CLEAN.removeprefix("id,"),
    "quoted, with spaces": CLEAN.replace("µg\n", '"µg" \n').replace("b,", '"b" ,'),
    "savetxt": "# a note\n# " + CLEAN.replace(",", " "),
    "fenced": f"```csv\n{CLEAN}```\n",
}


@pytest.mark.parametrize("way", SAVED_AGAIN)
def test_a_table_saved_another_way_reads_the_same(read, way):
    table = read(SAVED_AGAIN[way], features_in="columns")
    assert table.rows.tolist() == VALUES
    assert (list(table.ids), table.features) == (["007", "b", "c"], ("TP53", "EGFR", "µg"))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("\n\n", "is empty"),
        ("id,a,b\n", "no rows"),
        ("inf,1\n1,2\n3,4\n", "line 1, column 1 is infinite"),
        ("1,abc,3\n1,2,3\n4,5,6\n", '"abc" is not a number'),
        (CLEAN.replace(",3,", ",n.d.,"), r'line 3, column "EGFR": "n.d." is not a number. Pass --missing'),
        (CLEAN.replace("1.5", "n.d."), r'line 2, column "TP53": "n.d."'),
        (CLEAN.replace(",3,", ",,"), r'line 3, column "EGFR" is missing.*--impute'),
        (CLEAN.replace(",3,", ",inf,"), r'line 3, column "EGFR" is infinite'),
        (CLEAN.replace(",3,6", ",3"), "line 3 has 3 cells"),
        (CLEAN.replace(",3,6", ",3,6,9"), "line 3 has 5 cells"),
        (CLEAN + "d", "line 5 has 1 cell"),
        (CLEAN.replace("b,", '"b,'), "line 3 opens a quote"),
        (CLEAN.replace(",3,", ',"3,125",'), "--decimal"),
        ('id,a,b\nx,"1,234",5\ny,"2,345",6\n', "may be a decimal or may group thousands"),
        ("gene\tS1\tS2\nA\t908\t1.074\nB\t1.250\t12\n", "may be a decimal or may group thousands"),
        ("id,a,b\nx,12%,5\ny,15%,6\nz,9%,6\n", '"12%" is not a number'),
        ("id,a,b\nx,<LOD,5\ny,<LOD,6\nz,0.5,6\n", '"<LOD" is not a number'),
        ("id,a,b\nunit,kg,cm\nx,1,5\ny,2,6\n", "--header-line 1"),
        (b"\x80\x04\x95", "pickle"),
        (b"\x01\x00\x02\x00", "not text"),
        (gzip.compress(CLEAN.encode())[:-12], "cannot be read"),
    ],
)
def test_a_fault_is_refused_with_its_cause(read, content, message):
    with pytest.raises(InputError, match=message):
        read(content)


def test_decimal_commas_that_could_group_thousands_are_pointed_out(read):
    table = read("id;a;b\nx;0,5;10,505\ny;2,25;7,109\n")
    assert table.rows[0].tolist() == [0.5, 10.505]
    assert 'could group thousands: "b"' in " ".join(table.notes)


def test_the_flags_that_messages_name_cure_them(read):
    assert read('a,b\n"1,234",5\n"2,345",6\n', decimal=".").rows[0, 0] == 1234
    assert read('a,b\n"1,234",5\n"2,345",6\n', decimal=",").rows[0, 0] == 1.234
    assert read("id,a,b\nunit,kg,cm\nx,1,5\ny,2,6\n", header_line=1).rows.tolist() == [[1, 5], [2, 6]]
    gap = CLEAN.replace(",6\n", ",n.d.\n")
    assert read(gap, missing=["n.d."], impute="mean").rows[1, 2] == 620.75
    assert read(gap, missing=["n.d."], impute="zero").rows[1, 2] == 0
    assert read(gap, drop=["µg"]).features == ("TP53", "EGFR")
    assert read("id,Ген,b\nx,1,2\n".encode("cp1251"), encoding="cp1251").features == ("Ген", "b")


@pytest.mark.parametrize(
    ("content", "features", "first"),
    [
        ("1.5,2,3\n4,5,6\n", None, [1.5, 2, 3]),
        ("1,2,3\n4,5,6\n", None, [1, 2, 3]),
        ("p1,1.5,2\np2,4,5\n", None, [1.5, 2]),
        ("0,1,2\n1.5,2,3\n4,5,6\n", ("0", "1", "2"), [1.5, 2, 3]),
        (",0,1\n0,1.5,2\n1,4,5\n", ("0", "1"), [1.5, 2]),
        ("id,400,450.5\np1,1.5,2\np2,4,5\n", ("400", "450.5"), [1.5, 2]),
        ("country,2019,2020,2021\nFiji,1.5,2,9\nPeru,4,5,1\n", ("2019", "2020", "2021"), [1.5, 2, 9]),
        ("a,b\nNA,NA\n1,2\n3,4\n", ("a", "b"), [0, 0]),
        ("id,a,b\n#1,1,2\n#2,3,4\n", ("a", "b"), [1, 2]),
        ("id,a,b\nx,,\ny,3,4\n", ("a", "b"), [0, 0]),
    ],
)
def test_the_first_row_is_neither_lost_nor_invented(read, content, features, first):
    table = read(content, impute="zero")
    assert (table.features, table.rows[0].tolist()) == (features, first)


def test_ids_labels_text_and_dates_are_left_out_and_named(read):
    lines = [f"{900 + 7 * n},{n % 2},north,31.01.2024,{45000 + n},{n / 3},{n % 3},{n / 7}" for n in range(12)]
    content = "\n".join(["PatientID,class,ward,seen,visit_date,a,stage,b", *lines])
    table = read(content)
    assert table.features == ("a", "stage", "b")
    assert table.ids[1] == "907"
    assert table.column("CLASS")[:2].tolist() == ["0", "1"]
    told = " ".join(table.notes)
    assert all(f'"{name}"' in told for name in ("PatientID", "class", "ward", "seen", "visit_date", "stage"))
    assert read(content, keep=["class"], truth="stage").features == ("class", "a", "b")
    assert prepare(table, ["a", "class"], Recipe()).rows[1].tolist() == [1 / 3, 1]
    with pytest.raises(InputError, match='no column "grade", which --truth names'):
        read(content, truth="grade")


@pytest.mark.parametrize(
    ("corner", "across", "down", "transposed"),
    [
        ("gene", "A B", "TP53 MYC EGFR KRAS", True),
        ("", "A B", "ENSG00000141510 ENSG00000136997 ENSG00000146648 ENSG00000133703", True),
        ("", "GSM1 GSM2", "a b c d", True),
        ("sample", "A B", "TP53 MYC EGFR KRAS", False),
        ("", "gene_1 gene_2", "a b c d", False),
        ("", "A B", "0 1 2 3", False),
        ("", "f1 f2", "r1 r2 r3 r4", False),
        ("id", "s1 s2", "g1 g2 g3 g4", None),
        ("", "A B", "TP53 MYC EGFR KRAS", None),
        ("id", "A B", "TP53 MYC EGFR KRAS", None),
    ],
)
def test_orientation_is_settled_by_names_or_left_open(read, corner, across, down, transposed):
    table = read(
        "\n".join([",".join([corner, *across.split()]), *(f"{name},1.5,2.5" for name in down.split())])
    )
    assert table.transposed is transposed
    assert table.rows.shape == ((2, 4) if transposed else (4, 2))


def test_an_open_orientation_is_settled_by_the_job_or_asked_about(read):
    table = read(",A,B\nTP53,1,2\nMYC,3,4\nEGFR,5,6\nKRAS,7,8\n")
    with pytest.raises(InputError, match="--features-in"):
        prepare(table, None, Recipe())
    assert prepare(table, ["myc", "tp53"], Recipe()).rows.tolist() == [[3, 1], [4, 2]]
    assert prepare(table, ["B"], Recipe()).rows.tolist() == [[2], [4], [6], [8]]


def test_a_turned_table_keeps_its_annotations_apart(read):
    table = read("gene,Length,S1,S2\nkind,,a,b\nTP53,900,1,2\nMYC,700,3,4\nbatch,,1,2\n", truth="kind")
    assert (table.features, table.rows.tolist()) == (("TP53", "MYC"), [[1, 3], [2, 4]])
    assert table.column("kind").tolist() == ["a", "b"]


def test_naming_a_row_does_not_turn_the_table(read):
    with pytest.raises(InputError, match="names a row"):
        read(CLEAN, drop=["b"])


def test_a_fault_far_down_a_long_file_is_placed(read):
    lines = ["a,b,c", *(f"{n % 7},{n % 5},{n % 3}" for n in range(100_000))]
    lines[99_000] = "1,oops,2"
    with pytest.raises(InputError, match='line 99001, column "b": "oops"'):
        read("\n".join(lines))


@given(
    values=arrays(float, st.tuples(st.integers(2, 6), st.integers(2, 5)), elements=st.floats(-1e200, 1e200)),
    separator=st.sampled_from(",;\t"),
    note=st.text('ab ,;"\n\t', max_size=6),
)
def test_what_the_csv_module_writes_comes_back_exactly(tmp_path_factory, values, separator, note):
    path = tmp_path_factory.mktemp("csv") / "a.csv"
    with path.open("w", newline="") as file:
        writer = csv.writer(file, delimiter=separator)
        writer.writerow(["sample", "remark", *(f"g{n}" for n in range(values.shape[1]))])
        writer.writerows([f"s{n}", f"x{note}", *row] for n, row in enumerate(values.tolist()))
    np.testing.assert_array_equal(read_table(path, ReadOptions(decimal=".")).rows, values)
