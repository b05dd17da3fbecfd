"""Four hospitals' real tables, four agent processes, and the commands that people type."""

import json
from itertools import chain

import pandas as pd

from tests.profile import pooled
from tests.system.consortium import Processes

SITES = ("cleveland", "hungarian", "switzerland", "va")


def test_every_figure_is_that_of_the_pooled_rows(shared, tmp_path):
    files = {site: shared / "inputs" / "heart" / f"{site}.csv" for site in SITES}
    frames = {
        site: pd.read_csv(path, dtype={"fbs": str, "exang": str}).assign(site=site)
        for site, path in files.items()
    }
    _, *columns, outcome, _ = frames["va"]
    features = ["age", "thalach", "oldpeak"]
    (tmp_path / "features.txt").write_text("\n".join(features))
    (tmp_path / "policy.toml").write_text(
        'version = 1\nkinds = ["clustering", "profile"]\nmin_cell = 1\nprofile_markers = true\n'
        f"profile_columns = {json.dumps([*columns, outcome])}\n"
    )
    with Processes(tmp_path) as fedsc:
        operator = fedsc.coordinator()
        fedsc.environment["FEDSC_CREDENTIAL"] = str(tmp_path / "hub" / "admin.credential")
        for site, path in files.items():
            operator.enrol(site, tmp_path / site)
            flags = ("--state", site, "--data", path, "--out", site, "--policy", "policy.toml", "--no-report")
            fedsc.start(site, "site", "run", *flags, "--impute", "mean")
        terms = ("--sites", 4, "--clusters", 3, "--features", "features.txt", "--recipe", "standardise")
        fedsc.run("job", "create", "heart", *terms)
        fedsc.run("job", "wait", "heart")
        described = chain(*(("--describe", name) for name in columns))
        asked = (*described, "--outcome", outcome, "--markers", "--min-cell", 1)
        fedsc.run("job", "profile", "heart", "--as", "paper", *asked)
        fedsc.run("job", "wait", "paper")
        fedsc.run("job", "export", "paper", "--out", "paper")
        for site in SITES:
            fedsc.await_log(site, "Wrote the profile")

    for site, frame in frames.items():
        frame["label"] = pd.read_csv(tmp_path / site / "heart.labels.csv")["label"]
    rows = pd.concat(frames.values(), ignore_index=True).query("label >= 0")
    assert len(rows) > 900 and len(columns) == 13
    pooled.check_table_one(tmp_path / "paper", rows, columns)
    pooled.check_rates(tmp_path / "paper", rows, outcome)
    filled = rows[features].fillna(rows.groupby("site")[features].transform("mean"))
    pooled.check_markers(tmp_path / "paper", filled, rows["label"])
