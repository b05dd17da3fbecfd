"""From a clustering to split, merged and named clusters and their profile, with real agents."""

import json

import pandas as pd
import pytest

from tests.profile.clinics import Clinics, run_command

NAMES = {0: "=1+1", 2: '<img src=x onerror="alert(1)">, $\\beta$', 3: "Ünïcode"}


def labels_at(clinics):
    files = (clinics.folder / site / f"{clinics.source}.labels.csv" for site in clinics.sites)
    return pd.concat((pd.read_csv(file, keep_default_na=False) for file in files), ignore_index=True)


def test_clusters_are_split_merged_named_and_profiled_with_no_new_upload(hub, tmp_path):
    clinics, names = Clinics(hub, tmp_path), tmp_path / "names.csv"
    first, before, site = clinics.source, labels_at(clinics), clinics.sites[0]
    assert list(before) == ["id", "label", "confidence"]
    clinics.recluster("--merge", "1,0")
    merged = clinics.source
    assert labels_at(clinics)["label"].equals(before["label"].replace(1, 0))
    # Only the merged cluster has two classes to part. Any other would be split by chance.
    clinics.recluster("--split", 0)
    changed = labels_at(clinics)
    moves = set(zip(before["label"], changed["label"], strict=True))
    assert moves in ({(0, 0), (1, 3), (2, 2)}, {(0, 3), (1, 0), (2, 2)})
    assert "name" not in changed

    # Names need neither the summaries nor the jobs that came before.
    clinics.operate("delete", first)
    clinics.operate("delete", merged)
    clinics.operate("delete", clinics.source, "--summaries-only")
    assert "holds no summaries" in clinics.operate(
        "recluster", clinics.source, "--as", "x", "--split", 0, status=2
    )
    pd.Series(NAMES, name="name").to_csv(names, index_label="label")
    clinics.recluster("--names", names, report=True)
    named, inert = labels_at(clinics), NAMES | {0: "'=1+1"}
    assert named[list(changed)].equals(changed) and named["name"].equals(named["label"].map(inert))
    assert clinics.releases(site) == 1
    page = (tmp_path / site / f"{clinics.source}.report.html").read_text(encoding="utf-8")
    assert "among the nearest of this site's local clusters" in page

    shown = json.loads(clinics.operate("show", clinics.source, "--json"))["result"]
    assert (
        shown["n_clusters"] == 3 and shown["labels"] == [0, 2, 3] and shown["names"] == list(NAMES.values())
    )
    assert len(shown["stability"]) == 3
    clinics.operate("export", clinics.source, "--out", tmp_path / "export")
    clusters = pd.read_csv(tmp_path / "export" / "clusters.csv")
    assert dict(zip(clusters["cluster"], clusters["name"], strict=True)) == inert
    assert set(pd.read_csv(tmp_path / "export" / "map.csv")["cluster"]) == set(NAMES)
    assert "Clusters 0 and 1 were merged" in (tmp_path / "export" / "methods.txt").read_text()
    for model in (tmp_path / site / f"{clinics.source}.model", tmp_path / "export" / "global.model"):
        run_command("predict", model, clinics.file(site), "--out", tmp_path / "new.csv")
        assert (pd.read_csv(tmp_path / "new.csv")["name"] == named["name"][:90]).mean() > 0.95

    for each in clinics.sites:
        clinics.policy(each, min_cell=1)
    job = clinics.create(describe=("age",), outcome="died", time="months", markers=True, min_cell=1)
    assert clinics.run() == {}
    clinics.operate("export", job.spec.name, "--out", tmp_path / "profile")
    ages = pd.concat([clinics.read(each)["age"].astype(int) for each in clinics.sites], ignore_index=True)
    columns = pd.read_csv(tmp_path / "profile" / "columns.csv").query("column == 'age'").set_index("cluster")
    assert columns["mean"].astype(float).to_dict() == pytest.approx(
        ages.groupby(named["label"]).mean().to_dict()
    )
    for table in ("clusters", "columns", "survival", "markers"):
        lines = pd.read_csv(tmp_path / "profile" / f"{table}.csv")
        assert dict(zip(lines["cluster"], lines["name"], strict=True)) == inert
    for page in (
        f"{site}/{clinics.source}.report",
        f"{site}/{job.spec.name}.profile",
        "export/report",
        "profile/report",
    ):
        text = (tmp_path / f"{page}.html").read_text(encoding="utf-8")
        assert "Ünïcode" in text and "&lt;img src=x" in text and "<img src=x" not in text
        assert "Cluster 1" not in text


def test_a_faulty_request_is_refused_at_once_and_makes_no_job(hub, tmp_path):
    clinics, names = Clinics(hub, tmp_path, 1), tmp_path / "names.csv"
    names.write_text("label,name\n7,T cell\n")
    for flags, words in [
        ((), "Say what to change"),
        (("--split", "T cell"), "one cluster's number"),
        (("--split", "1,2"), "one cluster's number"),
        (("--split", 3), "no cluster 3. Choose from 0 to 2"),
        (("--split", "0:500"), "too few for 500 parts"),
        (("--merge", 1), "as in --merge 2,5"),
        (("--names", names), "line for cluster 7"),
        (("--names", tmp_path / "absent.csv"), "does not exist"),
    ]:
        assert words in clinics.operate("recluster", clinics.source, "--as", "faulty", *flags, status=2)
    assert "faulty" not in clinics.operate("list")

    names.write_text("label,name\n1,T cell\n")
    clinics.recluster("--clusters", 2, "--names", names)
    assert set(labels_at(clinics)["name"]) == {"", "T cell"}
    clinics.recluster("--clusters", 3)
    assert "name" not in labels_at(clinics)
