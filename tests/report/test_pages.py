import base64
from xml.etree import ElementTree

import numpy as np
import pytest

from fedsc.federated.values import Labelling
from fedsc.io import Recipe, Table
from fedsc.outputs import write_site_outputs
from fedsc.report import job_report
from tests.report.browser import Page, in_browser, needs_browser


@needs_browser
@pytest.mark.parametrize("whose", ["site", "operator"])
def test_hostile_names_stay_text_in_a_browser(job, tmp_path, whose):
    record, run, tables = job
    path, own = tmp_path / "a.report.html", run.sites["=1+1"]
    if whose == "site":
        write_site_outputs(
            tmp_path, "a", tables["=1+1"], own.labelling, own.model, Recipe(), site=record.name, job="j"
        )
    else:
        path.write_text(job_report(record), encoding="utf-8")
    page = in_browser(path.as_uri(), tmp_path)
    assert "script" not in page.tags
    # Each is shown as a note or a warning, as a row or a site, and as a marker feature.
    assert all(page.texts.count(name) >= 3 for name in tables)
    assert page.sources
    for source in page.sources:
        picture = base64.b64decode(source.removeprefix("data:image/svg+xml;base64,"), validate=True)
        assert ElementTree.fromstring(picture).tag.endswith("svg")


def test_the_operator_sees_counts_bytes_and_methods(job):
    text = " ".join(Page(job_report(job[0])).texts)
    for expected in ("before the sites' own reassignment", "2.0 KiB", "3 were asked for; seed 0", "numpy 2."):
        assert expected in text


@pytest.mark.parametrize(
    ("rows", "labels"),
    [
        (np.ones((1, 20)), [0]),
        (np.zeros((40, 20)), [-1] * 40),
        (np.ones((40, 20)), [2] * 40),
        (np.eye(20) * 1e200, [0, 1] * 10),
    ],
)
@pytest.mark.filterwarnings("error")
def test_a_degenerate_site_still_gets_its_report(job, tmp_path, rows, labels):
    table = Table(rows=rows, ids=[f"row-{n}" for n in range(len(rows))])
    labelling = Labelling(np.array(labels), np.zeros(len(rows)))
    files = write_site_outputs(
        tmp_path, "a", table, labelling, job[1].sites["=1+1"].model, Recipe(), site="a", job="j"
    )
    assert "row-0" in Page(files[-1].read_text(encoding="utf-8")).texts
