import numpy as np
import pytest

from fedsc.federated.settings import CentralSettings, LocalSettings
from fedsc.federated.simulation import simulate
from fedsc.io import Table
from fedsc.report import JobRecord, SiteRecord
from tests.report.browser import chromium, tab_in
from tests.report.consortia import HOSTILE, consortium


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def tab(browser):
    with tab_in(browser) as tab:
        yield tab


@pytest.fixture(params=[(3, 3), (22, 36)], ids=str)
def sized(request):
    return consortium(*request.param)


@pytest.fixture(scope="session")
def job():
    """A real run in which sites, rows and marker features all have hostile names."""
    rng, tables = np.random.default_rng(0), {}
    features = (*HOSTILE, *(f"g{n}" for n in range(17)))
    for site in HOSTILE:
        rows = rng.random((90, 20))
        rows[np.arange(90), np.arange(90) % 3] += 6
        rows[:3] = 0
        tables[site] = Table(
            rows=rows, ids=[*HOSTILE, *map(str, range(87))], features=features, notes=HOSTILE
        )
    local, central = LocalSettings(), CentralSettings(n_clusters=3)
    run = simulate({site: table.rows for site, table in tables.items()}, local, central)
    sites = {site: SiteRecord(bytes_up=2048) for site in (*tables, "late")}
    record = JobRecord(
        name=HOSTILE[0],
        result=run.result,
        local=local,
        central=central,
        features=features,
        sites=sites,
        warnings=HOSTILE,
    )
    return record, run, tables
