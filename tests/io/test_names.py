import numpy as np
import pytest

from fedsc.io import ReadOptions, Recipe, feature_digest, prepare, read_feature_list
from fedsc.io.feature_list import write_feature_list
from fedsc.io.features import common_features
from fedsc.io.federation import read_sites
from fedsc.io.names import match_names

ORIGINAL = ["HLA-DRA", "7SK", "body mass (g)", "_x", "NKX2-1", "CD4"]
BY_R = ["HLA.DRA", "X7SK", "body.mass..g.", "X_x", "NKX2.1", "CD4"]


@pytest.mark.parametrize(
    ("have", "wanted", "places"),
    [
        (BY_R, ORIGINAL, [0, 1, 2, 3, 4, 5]),
        (ORIGINAL, BY_R, [0, 1, 2, 3, 4, 5]),
        (["CD4.", "CD4..1"], ["CD4-"], [-1]),
        (["CD4+", "CD4-"], ["CD4."], [-1]),
        (["CD4."], ["CD4+", "CD4-"], [-1, -1]),
        (["CD4+"], ["CD4-"], [-1]),
        (["a.b", "a-b"], ["a-b", "a.b"], [1, 0]),
        (["XIST"], ["IST"], [-1]),
        (["dl", "Dl"], ["Dl", "dl"], [1, 0]),
        (["dl"], ["Dl", "dl"], [-1, 0]),
        (["dl", "Dl"], ["DL"], [-1]),
    ],
)
def test_names_match_only_where_it_is_clear(have, wanted, places):
    assert match_names(have, wanted) == places


def test_a_common_list_has_the_original_spelling():
    assert set(common_features([BY_R, ORIGINAL])) == set(common_features([ORIGINAL, BY_R])) == set(ORIGINAL)


@pytest.mark.parametrize("recipe", ["none", "table"])
def test_a_site_that_used_r_joins_one_that_did_not(tmp_path, recipe):
    values = np.random.default_rng(0).random((6, 6))
    for site, names in (("r", BY_R), ("python", ORIGINAL)):
        np.savetxt(tmp_path / site, values, delimiter=",", header=",".join(names), comments="")
    files = {site: tmp_path / site for site in ("r", "python")}
    one, two = read_sites(files, ReadOptions(), None, Recipe(kind=recipe)).values()
    assert set(one.features) == set(ORIGINAL) and one.features == two.features
    np.testing.assert_array_equal(one.rows, two.rows)


def test_a_jobs_list_cannot_reach_an_annotation_by_another_spelling(tmp_path):
    (tmp_path / "a.csv").write_text("a,b,cell type\n" + "1.5,2,T\n3,4.5,B\n" * 5)
    names = ["a", "b", "cell.type=T"]
    table = read_sites({"a": tmp_path / "a.csv"}, ReadOptions(), names, Recipe(kind="table"))["a"]
    assert np.isnan(table.rows[:, 2]).all()


@pytest.mark.parametrize("recipe", ["none", "table"])
def test_names_that_differ_in_case_alone_stay_apart(read, tmp_path, recipe):
    one, two = read("Dl,dl,N\n1,2,3\n4,5,6\n"), read("n,dl,Dl\n3,2,1\n6,5,4\n")
    assert feature_digest(one) == feature_digest(two) != feature_digest(read("DL,Dl,N\n1,2,3\n4,5,6\n"))
    write_feature_list(tmp_path / "list", common_features([one.features, two.features]))
    for names in (None, read_feature_list(tmp_path / "list")):
        assert prepare(two, names, Recipe(kind=recipe)).rows.tolist() == [[1, 2, 3], [4, 5, 6]]
    assert read("Dl,dl,N\n1,2,3\n4,5,6\n", drop=["dl"]).features == ("Dl", "N")
