import csv
import json
import subprocess
import sys

import numpy as np
import pytest
import typer
from typer.testing import CliRunner

from fedsc.errors import InputError
from fedsc.fedcg import FedCGClassifier
from fedsc.fedcg.model import is_model, load_model, predict
from fedsc.io import ReadOptions
from fedsc_cli.offline.predict import predict as predict_command
from fedsc_cli.offline.train import train

CLASSES = np.array(["<b>ill</b>", "=1+1"])
FEATURES = [f"f{number}" for number in range(12)]
SMALL = ["--truth", "kind", "--rounds", "15", "--width", "16", "--domains", "3"]


def run(*arguments):
    app = typer.Typer()
    app.command()(train)
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False).stdout


@pytest.fixture
def files(tmp_path, shifted):
    X, y, sites, _ = shifted
    paths = [tmp_path / f"a&b{site}.csv" for site in range(6)]
    for site, path in enumerate(paths):
        order = np.roll(np.arange(13), site)  # each site orders its columns its own way
        lines = [[*FEATURES, "kind"], *np.column_stack([X, CLASSES[y]])[sites == site]]
        with path.open("w", newline="") as file:
            csv.writer(file).writerows(np.array(lines)[:, order])
    return paths


@pytest.fixture
def trained(extra, files, tmp_path):
    assert "Held-out accuracy" in run(*files, *SMALL, "--out", tmp_path / "out")
    return tmp_path / "out"


def test_train_gives_the_estimators_model(trained, files, shifted):
    X, y, sites, _ = shifted
    model = FedCGClassifier(n_domains=3, rounds=15, width=16, holdout=0.2, random_state=0)
    model.fit(X, CLASSES[y], sites=[files[site].stem for site in sites])
    found = predict(load_model(trained / "model.safetensors"), X).classes
    np.testing.assert_allclose(found, model.predict_proba(X), atol=1e-4)


def test_the_report_has_curves_and_each_sites_score_and_keeps_text_as_text(trained, files):
    report, page = json.loads((trained / "report.json").read_text()), (trained / "report.html").read_text()
    assert (report["version"], len(report["rounds"])) == (1, 15)
    assert {site: own["held_out"] for site, own in report["sites"].items()} == {f.stem: 20 for f in files}
    assert report["accuracy"] == pytest.approx(np.mean([own["accuracy"] for own in report["sites"].values()]))
    assert "data:image/png;base64,iVBOR" in page
    assert "a&amp;b0" in page
    assert "&lt;b&gt;ill" in page
    assert "<b>" not in page


def test_predict_matches_features_by_name_and_writes_inert_labels(trained, files, shifted, capsys):
    predict_command(
        trained / "model.safetensors", files[3], trained / "new.csv", reading=ReadOptions(truth="kind")
    )
    header, *lines = csv.reader((trained / "new.csv").read_text().splitlines())
    assert header == ["id", "label", "confidence", "domain"]
    accuracy = np.mean(np.array(["<b>ill</b>", "'=1+1"])[shifted[1][300:400]] == [line[1] for line in lines])
    assert accuracy > 0.85
    assert f"Accuracy: {accuracy:.1%}" in capsys.readouterr().out


def test_a_file_that_is_no_model_is_refused(trained, files):
    cut = trained / "cut.safetensors"
    cut.write_bytes((trained / "model.safetensors").read_bytes()[:-8])
    assert [is_model(path) for path in (cut, files[0], trained)] == [True, False, False]
    for path, message in (
        (cut, "not a whole"),
        (files[0], "not a FedCG model"),
        (trained / "x", "not exist"),
    ):
        with pytest.raises(InputError, match=message):
            load_model(path)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ([], "Pass --truth"),
        ([*SMALL, "--domains", "many"], "whole number or auto"),
        ([*SMALL, "--holdout", "1"], "holdout cannot be 1"),
        ([*SMALL, "--image-shape", "wide"], "such as 28x28"),
        ([*SMALL, "--image-shape", "5x5"], "25 values, and a row has 12"),
        (["--truth", "absent"], "absent"),
    ],
)
def test_bad_usage_writes_nothing(files, tmp_path, flags, message):
    with pytest.raises(InputError, match=message):
        run(*files, *flags, "--out", tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_without_the_extra_help_works_and_training_names_it(files, tmp_path):
    script = """
import sys
sys.meta_path.insert(0, type("Absent", (), {"find_spec": lambda name, *_: absent(name)}))
def absent(name):
    if name == "torch":
        raise ModuleNotFoundError(name=name)
from fedsc.fedcg import FedCGClassifier
from fedsc_cli.main import main
main()
"""

    def fedsc(*arguments):
        return subprocess.run([sys.executable, "-c", script, *arguments], capture_output=True, text=True)

    assert "train" in fedsc("--help").stdout
    failed = fedsc("train", *files, *SMALL, "--out", tmp_path / "out")
    assert failed.returncode == 1
    assert "pip install 'fedsc[fedcg]'" in failed.stderr
    assert "Traceback" not in failed.stderr
