"""A profile with markers, between a coordinator and an agent process for each site, over mutual TLS.

python -m benchmarks.speed.profile [SITES FEATURES CLUSTERS]
"""

import csv
import os
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import numpy as np
from scipy import sparse

from benchmarks.speed.connections import coordinator
from benchmarks.speed.timing import peak_bytes, timed
from benchmarks.tables import heading, line
from fedsc import profile_clusters
from fedsc.v1 import admin_pb2
from fedsc.v1.admin_pb2_grpc import AdminServiceStub
from fedsc.wire.admin import calling
from fedsc.wire.channel import Route
from fedsc.wire.credentials import Credential
from fedsc.wire.profile import decode_profile
from fedsc_client.enrolment import join

_ROWS_A_SITE, _MARKERS = 600, 100
_POLICY = 'version = 1\nkinds = ["clustering", "profile"]\nprofile_markers = true\n'
_FEDSC = (sys.executable, "-m", "fedsc_cli")


def main(n_sites=20, n_features=30_000, n_clusters=30):
    rng, sites = np.random.default_rng(0), [f"site-{number:02}" for number in range(n_sites)]
    rates = np.tile(rng.gamma(0.3, 0.2, n_features), (n_clusters, 1))
    for own in rates:
        own[rng.choice(n_features, _MARKERS)] += 8
    counts = [
        sparse.csr_array(rng.poisson(rates[np.arange(_ROWS_A_SITE) % n_clusters]).astype(np.float32))
        for _ in sites
    ]
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        admin, pid = stack.enter_context(coordinator(folder))
        agents = [_agent(stack, admin, folder / site, own) for site, own in zip(sites, counts, strict=True)]

        def job(*words):
            command = [*_FEDSC, "job", *map(str, words), "--credential", folder / "admin.credential"]
            subprocess.run(command, check=True, stdout=subprocess.DEVNULL)

        def delivered(name, ending):
            job("wait", name)
            while not all((folder / site / f"{name}.{ending}").exists() for site in sites):
                time.sleep(0.1)

        job("create", "cells", "--sites", n_sites, "--clusters", n_clusters, "--recipe", "counts")
        delivered("cells", "labels.csv")
        for process in (pid, *agents):
            Path(f"/proc/{process}/clear_refs").write_text("5")  # The peak starts afresh.
        start, before = time.perf_counter(), sum(map(_cpu_seconds, agents))
        job("profile", "cells", "--as", "paper", "--markers")
        delivered("paper", "profile.html")
        seconds, at_a_site = time.perf_counter() - start, (sum(map(_cpu_seconds, agents)) - before) / n_sites
        peaks = max(map(peak_bytes, agents)) / 1e6, peak_bytes(pid) / 1e6
        _, export_seconds = timed(lambda: job("export", "paper", "--out", folder / "paper"))
        with calling(admin) as operator:
            up = max(site.summary_bytes + site.update_bytes for site in operator.job("paper").sites)
            found = decode_profile(operator.result("paper"))
        labels = [label for site in sites for label in _labels(folder / site / "cells.labels.csv")]

    pooled, plain_seconds = timed(
        lambda: profile_clusters(sparse.vstack(counts, "csr"), labels, markers=True, counts=True)
    )
    np.testing.assert_allclose(found.markers.statistic, pooled._result.markers.statistic, 1e-6, 1e-6)
    heading(
        f"A profile of {n_sites} sites x {n_features:,} features x {n_clusters} clusters", "Figure", "Value"
    )
    line("From `job profile` to the report at every site (s)", seconds)
    line("Pooled rows in one process, with no masks (s)", plain_seconds)
    line("Times as long", seconds / plain_seconds)
    line("CPU at one site (s)", at_a_site)
    line("Up, from each site (MB)", up / 1e6)
    line("Peak of an agent, and of the coordinator without its worker (MB)", "{:.0f}, {:.0f}".format(*peaks))
    line("`job export` (s)", export_seconds)


def _agent(stack, admin, state, counts):
    state.mkdir()
    with admin.open() as channel:
        request = admin_pb2.InviteSiteRequest(name=state.name, valid_seconds=3600)
        invitation = Credential.model_validate_json(
            AdminServiceStub(channel).InviteSite(request).credential_json
        )
    join(Route(admin.address, invitation), state, time.time())
    (state / "policy.toml").write_text(_POLICY)
    sparse.save_npz(state / "counts.npz", counts, compressed=False)
    flags = (
        "--state",
        state,
        "--data",
        state / "counts.npz",
        "--out",
        state,
        "--no-report",
        "--threads",
        "1",
    )
    log = stack.enter_context((state / "log").open("w"))
    process = stack.enter_context(subprocess.Popen([*_FEDSC, "site", "run", *flags], stderr=log))
    stack.callback(process.terminate)
    return process.pid


def _cpu_seconds(pid):
    user, system = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


def _labels(path):
    return [int(row["label"]) for row in csv.DictReader(path.read_text().splitlines())]


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
