import json
import re
from graphlib import TopologicalSorter

import pytest

from fedsc.wire.address import Address, Proxy
from tests.deploy.machines import DEPLOY, ROOT, tool
from tests.system.consortium import PATIENCE, free_port, until

SITES = [f"site-{number}" for number in range(1, 6)]
ENTRYPOINT = json.loads(re.search(r"^ENTRYPOINT (.*)", (DEPLOY / "Dockerfile").read_text(), re.M)[1])
#: What Docker adds from the user's config. Nothing listens there.
_PROXY = f"http://127.0.0.1:{free_port()}"
USERS_PROXY = {"http_proxy": _PROXY, "https_proxy": _PROXY, "no_proxy": "intranet.example.org"}


@pytest.fixture(scope="module")
def services():
    done = tool("docker-compose", "--file", ROOT / "docker-compose.yml", "config", "--format", "json")
    assert not done.stderr
    return json.loads(done.stdout.replace("$$", "$"))["services"]


def up(services, machines, volumes):
    """Start each service once its dependencies allow. Gives the processes."""
    started = {}

    def variables(name):
        # Without a seed, each site draws a secret one, and the accuracy would vary.
        return USERS_PROXY | services[name]["environment"] | {"FEDSC_SEED": "0"}

    def healthy(name):
        assert started[name].poll() is None, machines[name].log.read_text()
        return machines[name].status(services[name]["healthcheck"]["test"][1:], variables(name)) == 0

    needs = {name: service.get("depends_on", {}) for name, service in services.items()}
    for name in TopologicalSorter(needs).static_order():
        for other, need in needs[name].items():
            if need["condition"] == "service_healthy":
                until(lambda other=other: healthy(other), other)
            else:
                assert need["condition"] == "service_completed_successfully"
                assert started[other].wait(PATIENCE) == 0, machines[other].log.read_text()
        service = services[name]
        for volume in service["volumes"]:
            machines[name].mount(volumes / volume["source"], volume["target"])
        command = (service.get("entrypoint") or ENTRYPOINT) + service["command"]
        started[name] = machines[name].start(command, variables(name))
    return started


def test_the_commands_of_the_compose_file_run_the_demo(services, machine, tmp_path):
    machines, volumes = {name: machine(name) for name in services}, tmp_path / "volumes"
    started = up(services, machines, volumes)

    assert started["score"].wait(PATIENCE) == 0, machines["score"].log.read_text()
    accuracy = re.search(r"fedsc, over the network +([\d.]+)%", machines["score"].log.read_text())
    assert float(accuracy[1]) > 70
    for site in SITES:
        assert [path.name for path in (volumes / f"{site}-data").iterdir()] == [f"{site}.csv"]
        assert (volumes / f"{site}-results" / "digits.labels.csv").exists()
        assert (volumes / f"{site}-state" / "site" / "site.credential").exists()
        assert not list((volumes / f"{site}-inbox").iterdir())
    for each in machines.values():
        assert not each.strays()
        assert "PRIVATE KEY" not in each.log.read_text()
    started["coordinator"].terminate()
    assert started["coordinator"].wait(PATIENCE) == 0


def test_no_container_dials_the_coordinator_through_the_users_proxy(services, monkeypatch):
    for service in services.values():
        for name, value in USERS_PROXY.items():
            monkeypatch.setenv(name, value)
        assert Proxy.towards(Address("coordinator", 7443), None) is not None
        for name, value in service["environment"].items():
            monkeypatch.setenv(name, value)
        assert Proxy.towards(Address("coordinator", 7443), None) is None


def test_only_a_site_mounts_its_rows_and_its_key(services):
    def users(volume):
        return {name for name, s in services.items() if volume in [v["source"] for v in s["volumes"]]}

    assert users("coordinator-state") == {"coordinator", "operator"}
    for site in SITES:
        assert users(f"{site}-data") == users(f"{site}-state") == {site}
        assert users(f"{site}-inbox") == {site, "operator"}


def test_every_container_is_confined(services):
    for service in services.values():
        assert service["read_only"]
        assert service["cap_drop"] == ["ALL"]
        assert not {"ports", "privileged", "user"} & set(service)
        assert "insecure" not in json.dumps(service).lower()
        assert {volume["type"] for volume in service["volumes"]} == {"volume"}
        # The name belongs to no one in a public registry.
        assert service["pull_policy"] == ("build" if "build" in service else "never")


def test_the_image_gives_its_user_every_folder_that_a_volume_covers(services):
    lines = re.findall(r"install -d -o fedsc -g fedsc ([^;\\\n]*)", (DEPLOY / "Dockerfile").read_text())
    owned = {folder.replace("$site", site) for folder in " ".join(lines).split() for site in SITES}
    assert {volume["target"] for service in services.values() for volume in service["volumes"]} <= owned
