import signal
import time

from fedsc.v1 import admin_pb2
from fedsc.wire.channel import SERVER_OPTIONS
from tests.system.consortium import Hub, Processes, save_rows, until


def test_a_frozen_agent_is_seen_no_more_and_goes_offline(tmp_path, monkeypatch):
    quicker = [
        (key, value // 10 if key.endswith(("time_ms", "timeout_ms")) else value)
        for key, value in SERVER_OPTIONS
    ]
    monkeypatch.setattr("fedsc_server.coordinator.SERVER_OPTIONS", quicker)
    monkeypatch.setattr("fedsc_server.site_service._HEARTBEAT_SECONDS", 0.1)
    with Hub(tmp_path / "hub", secure=False) as hub, Processes(tmp_path) as fedsc:

        def site():
            return next(iter(hub.call("ListSites", admin_pb2.ListSitesRequest())), admin_pb2.Site())

        where = ("--insecure", "--coordinator", hub.route.address, "--name", "a", "--out", "out")
        fedsc.start("a", "site", "run", *where, "--data", save_rows(tmp_path / "rows.npy", 0))
        until(lambda: site().online)
        first = site().last_seen
        until(lambda: site().last_seen > first + 1, "an idle agent to be heard")

        fedsc["a"].send_signal(signal.SIGSTOP)
        heard = time.time()
        time.sleep(1)
        hub.ahead = 1000  # So that any later stamp shows.
        until(lambda: not site().online)
        assert site().last_seen < heard + 1000

        fedsc["a"].send_signal(signal.SIGCONT)
        until(lambda: site().online)
