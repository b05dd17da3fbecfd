"""Real runs of a given size, with the long names that real consortia have."""

from functools import cache

import numpy as np

from fedsc.federated.settings import CentralSettings, LocalSettings
from fedsc.federated.simulation import simulate
from fedsc.io import Table
from fedsc.report import JobRecord, SiteRecord

HOSTILE = ("<script>document.title='run'</script>", "=1+1", "$\\frac{$")
BARCODE = "pbmc_10k_v3_filtered_feature_bc_matrix_AAACCCAAGGAGAGTA"


@cache
def consortium(n_sites, n_clusters):
    """The record, the run and the tables. The first site holds every cluster, and its last rows are zeros."""
    rng, tables = np.random.default_rng(0), {}
    features = tuple(f"gene{n}" for n in range(n_clusters + 10))
    for site in range(n_sites):
        held = np.arange(n_clusters) if not site else (2 * site + np.arange(3)) % n_clusters
        classes = np.repeat(held, 20)
        rows = rng.random((len(classes), len(features))) + 8 * np.eye(n_clusters, len(features))[classes]
        rows = np.vstack([rows, np.zeros((15, len(features)))])
        ids = [f"{BARCODE}-{n}" for n in range(len(rows))]
        name = f"university-hospital-of-the-northern-region-oncology-unit-{site:02}"
        tables[name] = Table(rows=rows, ids=ids, features=features)
    local, central = LocalSettings(), CentralSettings(n_clusters=n_clusters)
    run = simulate({site: table.rows for site, table in tables.items()}, local, central)
    assert run.result.n_clusters == n_clusters
    sites = {site: SiteRecord(bytes_up=2048) for site in tables}
    record = JobRecord(
        name="study", result=run.result, local=local, central=central, features=features, sites=sites
    )
    return record, run, tables
