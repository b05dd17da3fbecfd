"""A real Dask scheduler and two worker processes, on loopback."""

import socket
import subprocess
import sys

import numpy as np
import pytest

from fedsc import scheduler
from fedsc.errors import InputError
from fedsc.resources import Resources, using
from tests.federated.made import clumps, fit

distributed = pytest.importorskip("distributed", reason="needs the dask extra")


def free_address():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return f"tcp://127.0.0.1:{server.getsockname()[1]}"


@pytest.fixture
def dask(tmp_path):
    address, quiet = free_address(), ["--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    worker = [
        "worker",
        address,
        "--host",
        "127.0.0.1",
        "--no-nanny",
        "--nthreads",
        "1",
        "--local-directory",
        tmp_path,
    ]
    processes = [
        subprocess.Popen([sys.executable, "-m", "dask", *command, *quiet], stderr=subprocess.DEVNULL)
        for command in (["scheduler", "--host", address], worker, worker)
    ]
    try:
        with distributed.Client(address, timeout=120, set_as_default=False) as client:
            client.wait_for_workers(2, timeout=120)
            yield address, client, processes[1]
    finally:
        for process in processes:
            process.kill()
            process.wait()


def test_sites_and_blocks_give_the_same_labels_though_a_worker_is_killed(dask):
    address, client, victim = dask

    def tasks_run():
        return client.run(lambda dask_worker: dask_worker.state.executed_count)

    def kill_midway(step, done, total):
        if (step, done) == ("Summarising", total // 2):
            assert min(tasks_run().values()) > 0
            victim.kill()

    many = clumps(sites=24)
    with using(Resources(scheduler=address, progress=kill_midway)):
        spread_out = fit(many)
    assert victim.wait(10) == -9
    assert np.array_equal(spread_out.confidence_, fit(many).confidence_)
    assert np.array_equal(spread_out.labels_, fit(many).labels_)

    one, (before,) = clumps(sites=1, each=20_000), tasks_run().values()
    with using(Resources(scheduler=address)):
        spread_out = fit(one)
    (after,) = tasks_run().values()
    assert after >= before + 3 * 5  # five blocks are searched, assigned and labelled
    assert np.array_equal(spread_out.labels_, fit(one).labels_)


def test_an_absent_scheduler_is_named(monkeypatch):
    monkeypatch.setattr(scheduler, "_PATIENCE_SECONDS", 0.5)
    with (
        using(Resources(scheduler=free_address())),
        pytest.raises(InputError, match="No Dask scheduler answers"),
    ):
        fit(clumps())
