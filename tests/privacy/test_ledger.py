"""Each release is counted once, whatever its bytes and whatever becomes of the ledger."""

import pytest

from fedsc.errors import InputError
from fedsc_client.records import open_records
from fedsc_server.limits import Limits
from tests.system.consortium import Hub, rows


def spent(site):
    with open_records(site.state) as records:
        return records.ledger.spent().get("default")


def test_noised_runs_that_give_the_same_bytes_are_each_charged(site, seeded_noise):
    site.policy("max_releases = 2", "min_cluster_rows = 10000")
    for seed in range(3):
        site.write(rows(seed, n_rows=6))
        job = site.job(epsilon=0.5)
        # No vector leaves, so the job fails for want of clusters.
        with pytest.raises(InputError, match="max_releases" if seed == 2 else "ended as failed"):
            site.run()
    site.cancel(job.spec.name)
    first, second = site.uploads()
    assert first == second
    assert spent(site).releases == 2


def test_an_upload_over_the_coordinators_limit_costs_nothing(site, tmp_path):
    with Hub(tmp_path / "hub", secure=False, limits=Limits(summary_bytes=100)) as site.hub:
        site.route = site.hub.route
        site.job()
        with pytest.raises(InputError, match="--max-upload"):
            site.run()
    assert spent(site) is None


def test_an_emptied_ledger_is_refused_and_a_removed_one_comes_back_from_the_audit_log(site, seeded_noise):
    site.write(rows(0, n_rows=3000))
    for terms in ({}, {"epsilon": 8}):
        site.job(**terms)
        site.run()
    before = spent(site)
    assert (before.releases, before.without_noise) == (2, 1)

    (site.state / "ledger.db").write_bytes(b"")
    with pytest.raises(InputError, match=r"ledger\.db is damaged"):
        site.run()
    (site.state / "ledger.db").unlink()
    assert spent(site) == before
