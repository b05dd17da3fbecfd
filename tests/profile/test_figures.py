"""The figures, against pandas and SciPy on the pooled rows."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from fedsc import profile_clusters
from fedsc.errors import InputError
from tests.profile import pooled
from tests.profile.clinics import FEATURES, cohort
from tests.profile.pooled import close, sheet


@pytest.fixture(scope="module")
def rows():
    return cohort()


def exported(folder, rows, **asked):
    given = {"annotations": rows, "min_cell": 1} | asked
    profile_clusters(rows[list(FEATURES)], rows["label"], rows["site"], **given).export(folder)
    return folder


def test_table_one_rates_and_markers(rows, tmp_path):
    rng = np.random.default_rng(0)
    rows = rows.assign(
        f1=rows["f1"].abs().mask(rng.random(len(rows)) < 0.2),
        f2=rows["f2"].clip(lower=0),
        skewed=rng.lognormal(0, 2, len(rows)),
        tiny=1e-12 * rows["f3"],
        huge=1e20 * rows["f4"],
    )
    names = ["age", "stage", "died", "f1", "skewed", "tiny", "huge"]
    exported(tmp_path, rows, describe=names, outcome="stage", markers=True)
    pooled.check_table_one(tmp_path, rows, names)
    pooled.check_rates(tmp_path, rows, "stage")
    pooled.check_markers(tmp_path, rows[list(FEATURES)], rows["label"])


def test_a_large_mean_costs_the_deviation_no_digits(rows, tmp_path):
    exported(tmp_path, rows.assign(stamp=1e12 + rows["age"]), describe="stamp")
    assert sheet(tmp_path, "columns")["sd"].tolist() == close(rows.groupby("label")["age"].std().tolist())


def test_a_numeric_outcome_has_means_and_a_test_within_sites(rows, tmp_path):
    lines = sheet(exported(tmp_path, rows, outcome="months"), "outcome")
    for line, (_, values) in zip(lines.itertuples(), rows.groupby("label")["months"], strict=True):
        ends = stats.ttest_1samp(values, 0).confidence_interval()
        assert [line.estimate, line.low, line.high] == close([values.mean(), *ends])

    def residual(*factors):
        design = pd.get_dummies(rows[list(factors)].astype(str), dtype=float).to_numpy()
        return ((rows["months"] - design @ np.linalg.lstsq(design, rows["months"])[0]) ** 2).sum()

    left = len(rows) - 5
    statistic = (residual("site") / residual("site", "label") - 1) * left / 2
    pooled.check_test(tmp_path, "stratified anova", statistic, stats.f.sf(statistic, 2, left))


def test_a_difference_between_sites_is_not_one_between_clusters():
    """Each site has one rate in both clusters, and mostly one of the clusters."""
    labels = np.repeat([0, 1, 0, 1], [200, 20, 20, 200])
    sites, ill = np.repeat(["a", "b"], 220), np.arange(440) % 10 < np.repeat([1, 8], 220)
    asked = {"annotations": {"ill": ill.astype(int)}, "describe": "ill", "outcome": "ill"}
    crude, stratified = profile_clusters(np.ones((440, 1)), labels, sites, **asked).table("tests")
    assert crude["p"] < 1e-20 and stratified["p"] == pytest.approx(1)


def binned(rows, step):
    return step * np.ceil(rows["months"] / step).clip(1)


def censored(rows, step):
    return stats.CensoredData.right_censored(binned(rows, step), rows["died"] == "no")


def test_survival_is_kaplan_meiers_on_the_bins(rows, tmp_path):
    lines = sheet(exported(tmp_path, rows, outcome="died", time="months"), "survival")
    step = lines["time"].min()
    for label, own in rows.groupby("label"):
        found, curve = lines[lines["cluster"] == label], stats.ecdf(censored(own, step)).sf
        assert found["survival"].tolist() == close(curve.evaluate(found["time"]).tolist())
        ends = binned(own, step)
        assert found["at_risk"].tolist() == [(ends >= time).sum() for time in found["time"]]
        assert found["events"].tolist() == [(ends[own["died"] == "yes"] == t).sum() for t in found["time"]]


def test_the_log_rank_test_adds_each_sites_own(rows, tmp_path):
    rows = rows[rows["label"] < 2]
    step = sheet(exported(tmp_path, rows, outcome="died", time="months"), "survival")["time"].min()
    excess, variance = 0, 0
    for _, own in rows.groupby("site"):
        first, ends, died = own["label"] == 0, binned(own, step), own["died"] == "yes"
        more = (first & died).sum() - sum(first[ends >= end].mean() for end in ends[died])
        z = stats.logrank(censored(own[first], step), censored(own[~first], step)).statistic
        excess, variance = excess + more, variance + (more / z) ** 2
    statistic = excess**2 / variance
    pooled.check_test(tmp_path, "stratified log-rank", statistic, stats.chi2.sf(statistic, 1))


def test_spellings_of_a_level_are_one_and_unlabelled_rows_are_left_out():
    sex = ["Male", "male ", "Male", "F", "NA", "F"]
    found = profile_clusters(
        np.ones((6, 1)), [0] * 5 + [-1], list("abcabc"), annotations={"sex": sex}, describe="sex", min_cell=1
    )
    counts = [(line["level"], line["n"], line["missing"]) for line in found.table("columns")]
    assert counts == [("F", 1, 1), ("Male", 3, 1)]


def test_the_report_calls_no_feature_a_marker_that_is_higher_by_chance(tmp_path):
    labels = np.arange(200) % 2
    X = np.column_stack([1 + 5 * labels + np.arange(200) % 3, 1 + np.arange(200) % 7])
    found = profile_clusters(X, labels, markers=True, features=["raised", "unrelated"])
    assert any(line["feature"] == "unrelated" and line["statistic"] > 0 for line in found.table("markers"))
    found.export(tmp_path)
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert 'title="raised"' in page and "unrelated" not in page


@pytest.mark.parametrize(
    ("asked", "words"),
    [
        ({}, "Say what to profile"),
        ({"time": "months"}, "--time needs --outcome"),
        ({"describe": ["age", "Age"]}, "named twice"),
        ({"describe": "weight"}, 'no column "weight"'),
        ({"describe": "id"}, "Group its values"),
        ({"outcome": "stage", "time": "months"}, "--event VALUE"),
        ({"outcome": "died", "time": "stage"}, "is not a number.*a column of durations"),
        ({"markers": True, "min_cell": 0}, "--min-cell"),
    ],
)
def test_a_faulty_request_names_its_cure(rows, tmp_path, asked, words):
    with pytest.raises(InputError, match=words):
        exported(tmp_path, rows, **asked)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("labels", [[0], [0] * 12, [0, 3] * 6, list(range(12))])
@pytest.mark.parametrize("value", [1.0, 7.0, np.nan])
def test_degenerate_clusters_and_columns_give_tables_and_no_test(labels, value):
    asked = {"annotations": {"x": np.full(len(labels), value)}, "describe": "x", "outcome": "x"}
    found = profile_clusters(np.ones((len(labels), 2)), labels, markers=True, min_cell=1, **asked)
    assert [line["p"] for line in found.table("tests")] == [None, None]
    assert [line["n"] for line in found.table("clusters")] == np.bincount(labels).tolist()
    assert len(found.table("table1")) >= 2
