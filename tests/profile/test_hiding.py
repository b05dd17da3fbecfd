"""Small counts are hidden in all that is exported, and subtraction does not give them back."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from fedsc import profile_clusters
from fedsc.privacy.suppression import hidden_in_table
from tests.profile.clinics import FEATURES, cohort

TABLES = arrays(int, st.tuples(st.integers(2, 5), st.integers(2, 5)), elements=st.integers(0, 12))


def solved(hidden):
    """The hidden cells that follow from the totals of all rows and columns."""
    down, across = np.nonzero(hidden)
    totals = np.vstack([np.eye(len(hidden))[:, down], np.eye(hidden.shape[1])[:, across]])
    return np.isclose(np.diag(np.linalg.pinv(totals) @ totals), 1).sum() if len(down) else 0


@given(TABLES)
def test_no_hidden_cell_follows_from_the_totals(counts):
    small = (counts > 0) & (counts < 5)
    hidden = hidden_in_table(counts, np.zeros(counts.shape, bool), 5)
    assert hidden[small].all() and hidden.any() == small.any() and not solved(hidden)


def test_one_small_cell_costs_three_more():
    counts = np.array([[2, 30, 9], [8, 40, 7], [50, 60, 70]])
    assert solved(counts < 5) == 1
    assert hidden_in_table(counts, counts < 0, 5).astype(int).tolist() == [[1, 0, 1], [1, 0, 1], [0, 0, 0]]


def frame(profile, name):
    return pd.DataFrame(profile.table(name))


@pytest.mark.parametrize("seed", range(4))
def test_no_table_shows_a_small_count_or_a_small_clusters_figures(seed):
    rows = cohort().sample(120, random_state=seed)
    rows.iloc[:3, rows.columns.get_loc("label")] = 3
    asked = {"describe": ["age", "stage"], "outcome": "died", "time": "months", "markers": True}
    profile = profile_clusters(rows[list(FEATURES)], rows["label"], rows["site"], annotations=rows, **asked)
    assert (frame(profile, "clusters")["n"] == "hidden").sum() == 2
    for name in ("clusters", "columns", "outcome", "survival", "markers"):
        lines = frame(profile, name)
        assert not lines.filter(["n", "missing", "at_risk", "events"]).isin(range(1, 5)).any(axis=None)
        figures = lines[lines["cluster"] == 3].drop(columns=["cluster", "time"], errors="ignore")
        assert not any(isinstance(value, int | float) and value > 0 for value in figures.to_numpy().ravel())


@pytest.mark.parametrize("seed", range(4))
def test_each_drop_of_a_curve_stands_for_enough_people(seed):
    rows = cohort().sample(200, random_state=seed)
    asked = {"annotations": rows, "outcome": "died", "time": "months"}
    shown, whole = (
        frame(profile_clusters(rows[list(FEATURES)], rows["label"], **asked, min_cell=least), "survival")
        for least in (5, 1)
    )
    points = whole.assign(died=whole.groupby("cluster")["events"].cumsum())[shown["survival"] != "hidden"]
    assert points["survival"].tolist() == shown["survival"][points.index].tolist()
    for _, died in points.groupby("cluster")["died"]:
        drops = np.diff([0, *died])
        assert (drops > 0).sum() >= 2 and not np.isin(drops, range(1, 5)).any()
    assert points["at_risk"].min() >= 5
    left = whole.assign(left=whole["at_risk"] + whole.groupby("cluster")["events"].cumsum() - whole["events"])
    for _, uncensored in left[shown["at_risk"] != "hidden"].groupby("cluster")["left"]:
        assert not np.isin(-np.diff(uncensored), range(1, 5)).any()


@pytest.mark.parametrize(("listed", "describe"), [("abcd", []), ("abc", []), ("ab", ["blood"])])
def test_the_markers_of_a_category_do_not_give_its_hidden_count_back(listed, describe):
    blood = np.repeat(list("abcdabcd"), [20, 30, 10, 2, 25, 15, 12, 14])
    labels = np.repeat([0, 1], [62, 66])
    X = np.column_stack([*(blood == level for level in listed), np.arange(128) % 2]).astype(float)
    asked = {"features": [*(f"blood={level}" for level in listed), "odd"], "annotations": {"blood": blood}}
    lines = frame(profile_clusters(X, labels, markers=True, describe=describe, **asked), "markers")
    figures = lines.set_index("feature").drop(columns="cluster") == "hidden"
    assert figures.drop("odd").all(axis=None) and not figures.loc["odd"].any(axis=None)
