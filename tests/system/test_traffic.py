"""What really crosses the wire, decoded from the bytes on the socket."""

from dataclasses import replace

import numpy as np
import pytest

from fedsc.federated import steps
from fedsc.v1 import site_pb2
from fedsc.wire.clustering import decode_assignment, decode_summary
from tests.system.consortium import PATIENCE, Hub, in_thread, rows, run_agent
from tests.system.relay import Relay

SITES = {"north": rows(1), "south": rows(2)}


@pytest.fixture(scope="module")
def hub(tmp_path_factory):
    with Hub(tmp_path_factory.mktemp("hub"), secure=False) as hub:
        yield hub


def recorded_round(hub, folder, prefix):
    sites = {prefix + site: own for site, own in SITES.items()}
    hub.create(sites=tuple(sites))
    with Relay(hub.route.address) as relay:
        agents = []
        for site, own in sites.items():
            head = ",".join(["id", *(f"MARKED_GENE{column}" for column in range(own.shape[1]))])
            lines = [f"MARKED_PERSON{i}," + ",".join(map(str, row)) for i, row in enumerate(own)]
            (path := folder / f"{site}.csv").write_text("\n".join([head, *lines]))
            route = replace(hub.route, address=relay.address)
            agents.append(in_thread(run_agent, route, site, folder / site, path))
        for agent in agents:
            agent.result(PATIENCE)
    return relay, sites


def audit(relay, sites):
    calls = list(relay.calls())
    assert {call.method for call in calls} == {"Hello", "Watch", "Offer", "Submit", "Report"}
    for site, own in sites.items():
        mine = [call for call in calls if call.site == site]
        (upload,) = [call for call in mine if call.method == "Submit"]
        sent = decode_summary(b"".join(site_pb2.SubmitRequest.FromString(part).chunk for part in upload.up))
        assert len(sent.vectors) > 0
        unit = [
            part / np.linalg.norm(part, axis=1, keepdims=True) for part in (sent.vectors.astype(float), own)
        ]
        assert np.abs(unit[0] @ unit[1].T).max() < 1 - 1e-6, "a vector is a row"
        # All else that goes up is too short to hide even one row.
        assert all(len(part) < 200 for call in mine if call is not upload for part in call.up)

        events = [site_pb2.WatchResponse.FromString(m) for c in mine if c.method == "Watch" for m in c.down]
        assert sum(event.update.HasField("assignment") for event in events) == 1
        assert len(decode_assignment(b"".join(event.chunk for event in events)).labels) == sent.n_clusters
    assert not any(b"marked_" in bytes(up).lower() for up, _ in relay.connections)


def test_one_summary_goes_up_one_assignment_comes_down_and_no_row_leaves(hub, tmp_path):
    audit(*recorded_round(hub, tmp_path, "honest-"))


def test_the_audit_catches_an_agent_that_sends_a_row(hub, tmp_path, monkeypatch):
    honest = steps.summarise

    def leaky(own, *rest):
        local = honest(own, *rest)
        local.summary.vectors[0] = -own[7] / np.linalg.norm(own[7])
        return local

    monkeypatch.setattr(steps, "summarise", leaky)
    with pytest.raises(AssertionError, match="a vector is a row"):
        audit(*recorded_round(hub, tmp_path, "leaky-"))


def test_a_summary_and_an_assignment_of_over_4_mib_get_through(hub, tmp_path):
    np.save(path := tmp_path / "wide.npy", rows(3, n_rows=60, n_features=400_000).astype(np.float32))
    job = hub.create(sites=("wide",))
    with Relay(hub.route.address) as relay:
        run_agent(replace(hub.route, address=relay.address), "wide", tmp_path / "wide", path)
    assert hub.show(job).sites[0].summary_bytes > 4 << 20
    assert sum(len(down) for _, down in relay.connections) > 4 << 20
    assert len((tmp_path / "wide" / f"{job.spec.name}.labels.csv").read_text().splitlines()) == 61
