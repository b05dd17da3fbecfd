import pytest

from tests.system.consortium import Hub


@pytest.fixture(scope="session")
def hub(tmp_path_factory):
    with Hub(tmp_path_factory.mktemp("hub")) as hub:
        yield hub


@pytest.fixture(autouse=True)
def quick_heartbeats(monkeypatch):
    """An agent notices a decision at the next one."""
    monkeypatch.setattr("fedsc_server.site_service._HEARTBEAT_SECONDS", 0.2)
