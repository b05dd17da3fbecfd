import pytest

from tests.privacy.recorded_site import Site
from tests.system.consortium import Hub
from tests.system.relay import Relay


@pytest.fixture(scope="session")
def hub(tmp_path_factory):
    with Hub(tmp_path_factory.mktemp("hub"), secure=False) as hub:
        yield hub


@pytest.fixture
def site(hub, tmp_path, monkeypatch):
    # An agent notices a decision at the next heartbeat.
    monkeypatch.setattr("fedsc_server.site_service._HEARTBEAT_SECONDS", 0.2)
    with Relay(hub.route.address) as relay:
        yield Site(hub, relay, tmp_path)
