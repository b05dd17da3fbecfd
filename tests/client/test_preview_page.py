"""The preview, as a data protection officer reads and prints it."""

import re

import numpy as np
import pandas as pd
import pytest

from tests.privacy.test_review import fedsc
from tests.report.browser import PHONE, chromium, out_of_sight, printed, tab_in
from tests.report.consortia import BARCODE, HOSTILE
from tests.system.consortium import Hub


@pytest.fixture(scope="module")
def tab():
    with chromium() as browser, tab_in(browser) as tab:
        yield tab


def previewed(tab, folder, n_rows, *flags):
    rows = np.random.default_rng(0).random((n_rows, 20))
    frame = pd.DataFrame(rows, [f"{HOSTILE[0]}{BARCODE}-{n}" for n in range(n_rows)])
    frame.add_prefix("=g").to_csv(folder / "rows.csv", index_label="id")
    reading = "--data", folder / "rows.csv", "--features-in", "columns"
    fedsc("site", "preview", *reading, "--state", folder / "state", "--out", folder, *flags)
    tab.goto((folder / "default.preview.html").as_uri())
    return tab.inner_text("body")


def test_it_names_the_parties_and_the_limit_and_prints_on_few_sheets(tab, tmp_path):
    with Hub(tmp_path / "hub") as hub:
        hub.enrol("north", tmp_path / "state")
    text = previewed(tab, tmp_path, 1000)
    assert f"The site north sends this summary of {tmp_path / 'rows.csv'} to the coordinator at " in text
    assert re.search(r"Previewed 2\d{3}-", text) and re.search("goes with it: [0-9a-f]{64}", text)
    assert "limit is 0.1" in text and "Each vector leaves whole" in text
    assert tab.inner_text("#vectors .whole >> nth=0").startswith(HOSTILE[0])

    vectors, links = (tab.locator(f"#{table} tbody tr").count() for table in ("vectors", "links"))
    sheets = printed(tab)
    on_paper = " ".join(line for sheet in sheets for line in sheet)
    assert links > vectors > 50 and len(sheets) <= 4
    assert f"closest 24 of the {vectors}" in on_paper and f"{links:,} links on screen" in on_paper
    tab.set_viewport_size(PHONE)
    assert out_of_sight(tab, "section, .card, li") == []

    table = tmp_path / "default.vectors.csv"
    assert table.read_text().startswith("cluster,'=g0,") and table.stat().st_mode & 0o077 == 0


def test_it_explains_epsilon(tab, tmp_path):
    text = previewed(tab, tmp_path, 600, "--epsilon", 4)
    assert "at most a factor of 54.6" in text and "min_distance does not apply" in text
    assert "This site sends" in text


def test_one_vector_is_singular(tab, tmp_path):
    text = previewed(tab, tmp_path, 6)
    assert "It holds 1 vector of" in text and not re.search(r"\b1\s(vectors|local clusters|links)", text)
