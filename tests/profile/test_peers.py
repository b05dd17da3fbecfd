"""Cross-checks with scanpy and lifelines. fedsc needs neither, so these run only where they are installed."""

import numpy as np
import pandas as pd
import pytest

from fedsc import profile_clusters
from tests.profile.clinics import FEATURES, cohort


def test_markers_are_those_of_scanpys_t_test(shared):
    scanpy = pytest.importorskip("scanpy")
    data = np.load(shared / "data" / "pancreas.npz")
    genes, labels = data["features"].tolist(), data["y"]
    found = profile_clusters(
        data["X"], labels, data["site"], markers=True, counts=True, features=genes, min_cell=1
    )
    ours = pd.DataFrame(found.table("markers")).set_index(["cluster", "feature"])

    cells = scanpy.AnnData(data["X"].astype(np.float64))
    cells.var_names, cells.obs["label"] = genes, pd.Categorical(labels.astype(str))
    scanpy.pp.normalize_total(cells, target_sum=1e4)
    scanpy.pp.log1p(cells)
    scanpy.tl.rank_genes_groups(cells, "label", method="t-test", pts=True)
    theirs = scanpy.get.rank_genes_groups_df(cells, None)
    theirs = theirs.set_index([theirs["group"].astype(int), "names"]).loc[ours.index]
    assert len(ours) == 6 * 1194
    for own, other, tolerance in [
        ("share_in", "pct_nz_group", {"rtol": 1e-12}),
        ("share_out", "pct_nz_reference", {"rtol": 1e-12}),
        ("statistic", "scores", {"rtol": 1e-5, "atol": 1e-5}),
        ("log2_fold_change", "logfoldchanges", {"atol": 1e-5}),
        ("p_adjusted", "pvals_adj", {"rtol": 1e-4, "atol": 1e-300}),
    ]:
        np.testing.assert_allclose(ours[own], theirs[other], **tolerance)


def test_survival_is_that_of_lifelines_on_the_same_bins():
    lifelines = pytest.importorskip("lifelines")
    rows = cohort()

    def profile(sites):
        asked = {"annotations": rows, "outcome": "died", "time": "months", "min_cell": 1}
        return profile_clusters(rows[list(FEATURES)], rows["label"], sites, **asked)

    lines = pd.DataFrame(profile(rows["site"]).table("survival"))
    step = lines["time"].min()
    binned = rows.assign(end=step * np.ceil(rows["months"] / step).clip(1), event=rows["died"] == "yes")
    for label, own in binned.groupby("label"):
        curve = lifelines.KaplanMeierFitter().fit(own["end"], own["event"])
        theirs = pd.concat([curve.event_table, curve.survival_function_, curve.confidence_interval_], axis=1)
        theirs = theirs.iloc[1:, [4, 1, 5, 6, 7]]
        ours = lines[lines["cluster"] == label].set_index("time").loc[theirs.index]
        np.testing.assert_allclose(ours[["at_risk", "events", "survival", "low", "high"]], theirs, rtol=1e-9)

    # lifelines does not stratify this test, so it is held to the rows as one site.
    theirs = lifelines.statistics.multivariate_logrank_test(binned["end"], binned["label"], binned["event"])
    (ours,) = profile(None).table("tests")
    np.testing.assert_allclose([ours["statistic"], ours["p"]], [theirs.test_statistic, theirs.p_value], 1e-9)
