"""`site check` tells apart all that gRPC calls UNAVAILABLE."""

import socket
import time
from dataclasses import replace

import pytest

from fedsc.errors import InputError
from fedsc.io import ReadOptions
from fedsc.wire.address import Address, Proxy
from fedsc_client.check import check_site
from fedsc_client.datasets import Datasets
from fedsc_client.enrolment import join
from tests.system.consortium import Hub, free_port, run_agent, save_rows
from tests.system.relay import Relay


@pytest.fixture(scope="module")
def hub(tmp_path_factory):
    with Hub(tmp_path_factory.mktemp("hub")) as hub:
        yield hub


@pytest.fixture(scope="module")
def route(hub, tmp_path_factory):
    return hub.enrol("clinic", tmp_path_factory.mktemp("clinic"))


def faults(route, clock=time.time):
    findings = check_site("clinic", route, Datasets({}, ReadOptions()), {}, clock)
    return " ".join(finding.text for finding in findings if not finding.ok)


def through(relay, route, login):
    return replace(route, proxy=Proxy.towards(route.address, f"http://{login}{relay.address}"))


def test_a_sound_site_passes_every_check(route, tmp_path):
    datasets = Datasets({"default": save_rows(tmp_path / "rows.npy", 0)}, ReadOptions())
    findings = list(check_site("clinic", route, datasets, {"out": tmp_path}, time.time))
    assert [finding.subject for finding in findings if finding.ok] == [
        *("out", "data", "certificate", "DNS", "connection", "TLS", "coordinator", "clock")
    ]


def test_an_unknown_host(route, monkeypatch):
    def unknown(*_, **__):
        raise socket.gaierror

    monkeypatch.setattr(socket, "getaddrinfo", unknown)
    assert "DNS does not know" in faults(route)


def test_a_coordinator_that_is_not_there(route, tmp_path):
    absent = replace(route, address=Address("127.0.0.1", free_port()))
    assert "connection was refused" in faults(absent)
    with pytest.raises(InputError, match="connection was refused"):
        run_agent(absent, "clinic", tmp_path, tmp_path / "rows.npy", patience=0)


def test_a_host_name_that_is_not_in_the_certificate(hub, route):
    assert "--public-address 127.1:" in faults(
        replace(route, address=Address("127.1", hub.route.address.port))
    )


def test_a_firewall_that_answers_with_its_own_certificate(route, tmp_path):
    with Hub(tmp_path) as other, Relay(other.route.address, login="") as firewall:
        text = faults(through(firewall, route, ""))
        assert other.route.credential.leaf.issuer.rfc4514_string() in text
    assert "inspects TLS" in text


def test_plain_text_and_tls_that_meet(route, tmp_path):
    assert "Leave out --insecure" in faults(replace(route, credential=None))
    with Hub(tmp_path, secure=False) as plain:
        assert "needs --insecure here too" in faults(replace(route, address=plain.route.address))


def test_a_wrong_clock(route):
    assert "NTP" in faults(route, lambda: time.time() + 900)
    assert "Set this machine's clock" in faults(route, lambda: time.time() - 86400)


def test_a_proxy_that_wants_a_login(hub, route):
    with Relay(hub.route.address, login="ann:right") as proxy:
        assert "wants a login" in faults(through(proxy, route, ""))
        text = faults(through(proxy, route, "ann:wrong@"))
    assert "refused the login" in text
    assert "wrong" not in text


def test_a_site_joins_and_does_a_job_through_a_proxy_with_a_login(hub, tmp_path):
    job = hub.create(sites=("hidden",))
    with Relay(hub.route.address, login="ann:p/ss w:rd") as proxy:
        # Nothing listens at this address, so only the proxy can get there.
        invitation = replace(hub.invite("hidden"), address=Address("localhost", free_port()))
        invitation = through(proxy, invitation, "ann:p%2Fss%20w%3Ard@")
        route = replace(invitation, credential=join(invitation, tmp_path, time.time()))
        run_agent(route, "hidden", tmp_path, save_rows(tmp_path / "rows.npy", 0))
    assert hub.notes(job) == {"hidden": "has its labels"}


def test_the_environment_names_the_proxy_in_either_case_but_not_for_loopback(monkeypatch):
    for name in ("https_proxy", "no_proxy"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("HTTPS_PROXY", "proxy.example:3128")
    monkeypatch.setenv("NO_PROXY", "inside.example")
    assert Proxy.towards(Address("hub.example", 1), None).url == "http://proxy.example:3128"
    assert Proxy.towards(Address("hub.inside.example", 1), None) is None
    assert Proxy.towards(Address("127.0.0.1", 1), None) is None
