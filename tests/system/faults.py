"""The fault run. The long form: python -m tests.system.faults --jobs 100"""

import argparse
import random
import re
import shutil
import tempfile
import time
from collections import Counter, defaultdict
from pathlib import Path

from fedsc.jobs.spec import JobState
from fedsc.v1 import admin_pb2, site_pb2
from fedsc_client.state import SiteState
from tests.system.consortium import (
    PATIENCE,
    Hub,
    Processes,
    free_port,
    in_thread,
    run_agent,
    save_rows,
    until,
)
from tests.system.relay import Relay

SITES = ("north", "south", "west")
#: Jobs that are open together.
BATCH = 10
# A coordinator killed while it spawns a worker leaves Python's own start-up code with nothing to read.
_ORPHANED = re.compile(
    r'Traceback.*\n  File "<string>", line 1.*\n  File ".*multiprocessing/spawn\.py".*\n'
    r'(?:    .*\n|  File ".*multiprocessing/spawn\.py".*\n)*(?:EOFError|_pickle\.UnpicklingError)'
)


def fault_run(folder, n_jobs, seed):
    """Asserts as it goes, and returns what it did."""
    names = [f"job{number}" for number in range(n_jobs)]
    # Each job has rows of its own, so none can get by on a saved summary.
    files = {
        site: {name: save_rows(folder / f"{site}-{name}.npy", [seed, i, j]) for j, name in enumerate(names)}
        for i, site in enumerate(SITES)
    }
    for site in SITES:
        # Both runs start from the same secret seeds.
        (folder / "calm" / site).mkdir(parents=True)
        SiteState(folder / "calm" / site).close()
        shutil.copytree(folder / "calm" / site, folder / site)
    _calm_run(folder / "calm", names, files)
    done = _stormy_run(folder, names, files, seed)

    for name in names:
        for site in SITES:
            labels = f"{site}/{name}.labels.csv"
            assert (folder / labels).read_bytes() == (folder / "calm" / labels).read_bytes(), labels
    return done


def _calm_run(folder, names, files):
    with Hub(folder / "hub", secure=False) as hub:
        for name in names:
            hub.create(name, sites=SITES, dataset=name)
            for agent in [
                in_thread(run_agent, hub.route, site, folder / site, files[site]) for site in SITES
            ]:
                agent.result(PATIENCE)


def _stormy_run(folder, names, files, seed):
    rng, cutting, port, done = random.Random(seed), random.Random(seed), free_port(), Counter()
    with Processes(folder) as processes:
        operator = processes.coordinator("--insecure", port=port)
        # A summary and an assignment are each about a kilobyte, so cuts fall inside both.
        with Relay(operator.route.address, cut_after=lambda: cutting.randrange(500, 12_000)) as relay:

            def start(name):
                if name == "hub":
                    processes.coordinator("--insecure", port=port)
                    return
                data = [f"--data={job}={path}" for job, path in files[name].items()]
                where = ("--coordinator", relay.address, "--name", name, "--state", name, "--out", name)
                processes.start(name, "site", "run", "--insecure", "--no-report", *where, *data)

            for site in SITES:
                start(site)
            until(lambda: len(operator.call("ListSites", admin_pb2.ListSitesRequest())) == len(SITES))
            for first in range(0, len(names), BATCH):
                jobs = [operator.create(name, sites=SITES, dataset=name) for name in names[first:][:BATCH]]
                for victim in rng.sample(["hub", rng.choice(SITES)], 2):
                    # A moment counts from a random step of the batch, so it falls in the work on any machine.
                    step = rng.randrange(2 * len(SITES) * len(jobs) - 1)
                    until(lambda jobs=jobs, step=step: _steps(operator, jobs) > step, "progress")
                    time.sleep(rng.uniform(0, 0.03))
                    assert processes[victim].poll() is None, processes.log(victim)
                    processes.kill(victim)
                    done["kills of the coordinator" if victim == "hub" else "kills of an agent"] += 1
                    start(victim)
                until(lambda jobs=jobs: _steps(operator, jobs) == 2 * len(SITES) * len(jobs), "all labels")
                assert all(operator.show(job).state == JobState.DONE for job in jobs)
                done["jobs"] += len(jobs)

        digests = defaultdict(set)
        for call in relay.calls():
            if call.method in ("Offer", "Submit") and call.up:
                offered = call.method == "Offer"
                header = (site_pb2.SummaryHeader if offered else site_pb2.SubmitRequest).FromString(
                    call.up[0]
                )
                header = header if offered else header.header
                digests[call.site, header.job_id].add(header.summary.sha256)
                done["uploads begun"] += not offered
        assert len(digests) == len(SITES) * len(names)
        assert all(len(seen) == 1 for seen in digests.values())
        for name in ("hub", *SITES):
            assert "Traceback" not in _ORPHANED.sub("", processes.log(name)), processes.log(name)
    done["connections cut"] = relay.cuts
    return done


def _steps(operator, jobs):
    sites = [site for job in jobs for site in operator.show(job).sites]
    return sum(site.uploaded + (site.note == "has its labels") for site in sites)


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--jobs", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    scratch = Path(tempfile.mkdtemp(prefix="fedsc-faults-"))
    print(f"Logs are in {scratch} until the run passes.", flush=True)
    print(dict(fault_run(scratch, arguments.jobs, arguments.seed)))
    shutil.rmtree(scratch)
