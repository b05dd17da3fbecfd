"""Agents that keep running, each in a thread, with every wait cut short."""

import threading
import time
from contextlib import contextmanager, suppress

from fedsc.io import ReadOptions
from fedsc_client.agent import opened
from fedsc_client.datasets import Datasets
from fedsc_client.settings import AgentSettings
from tests.system.consortium import PATIENCE, in_thread, until


class _Stop(BaseException):
    pass


def hurry(monkeypatch):
    monkeypatch.setattr("fedsc_server.site_service._HEARTBEAT_SECONDS", 0.2)
    monkeypatch.setattr("fedsc_client.stages.INTERVAL_SECONDS", 0.2)
    monkeypatch.setattr("fedsc_client.agent._LONGEST_PAUSE", 0.5)
    monkeypatch.setattr("fedsc_client.settling.REST_SECONDS", 0.1)


@contextmanager
def daemon(route, site, folder, file, truth=None, **wishes):
    """Its state is in `folder`, and its results in the folder `out` there.

    The block begins once the agent has checked and opened its folders. The agent must last the block.
    """
    datasets = Datasets({"default": file}, ReadOptions(truth=truth), site)
    datasets.read("default")
    settings = AgentSettings(
        site=site, route=route, state=folder, datasets=datasets, out=folder / "out", report=False, **wishes
    )
    started, stop = threading.Event(), threading.Event()

    def clock():
        if stop.is_set():
            raise _Stop
        return time.time()

    def sleep(seconds):
        if stop.wait(seconds):
            raise _Stop

    def run():
        with suppress(_Stop), opened(settings, clock) as agent:
            started.set()
            agent.run(sleep)

    running = in_thread(run)
    try:
        until(lambda: started.is_set() or (running.done() and running.result()), "the agent to start")
        yield
    finally:
        stop.set()
        running.result(PATIENCE)
