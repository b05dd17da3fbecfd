import re
import shlex
import tomllib

import pytest

from tests.deploy.machines import BIN, DEPLOY, tool
from tests.system.consortium import PATIENCE, save_rows, until

FOLDER = DEPLOY / "systemd"
UNITS = ["fedsc-coordinator", "fedsc-agent"]


def text_of(unit):
    return (FOLDER / f"{unit}.service").read_text().replace("/opt/fedsc/bin", str(BIN))


def setting(unit, name):
    return re.findall(rf"^{name}=(.*)", text_of(unit), re.M)


@pytest.mark.parametrize("unit", UNITS)
def test_systemd_accepts_the_unit_and_rates_it_hardened(unit, tmp_path):
    path = tmp_path / f"{unit}.service"
    path.write_text(text_of(unit))
    # An unknown setting is only a warning, which names the file.
    assert unit not in tool("systemd-analyze", "verify", path).stderr
    rating = tool("systemd-analyze", "security", "--offline=true", path).stdout
    assert float(re.search(r"Overall exposure level for \S+ ([\d.]+)", rating)[1]) <= 1.5
    (user,) = setting(unit, "User")
    assert f"u {user} " in (FOLDER / "sysusers.conf").read_text()


def test_the_commands_of_the_units_connect_and_stop_cleanly(machine, tmp_path):
    hosts = {unit: machine(unit) for unit in UNITS}
    for unit, host in hosts.items():
        name = unit.removeprefix("fedsc-") + ".toml"
        host.mount(tmp_path / f"{unit}-config", "/etc/fedsc")
        host.path(f"/etc/fedsc/{name}").write_text(host.moved((FOLDER / name).read_text()))
        writable = [f"/var/lib/{name}" for name in setting(unit, "StateDirectory")]
        for number, folder in enumerate(writable + setting(unit, "ReadWritePaths")):
            host.mount(tmp_path / f"{unit}-{number}", folder)
    hub, site = hosts.values()
    config = site.path("/etc/fedsc/agent.toml")
    config.write_text(config.read_text().replace("rows.csv", "rows.npy"))
    site.mount(tmp_path / "rows", "/srv/fedsc/data")
    save_rows(site.path("/srv/fedsc/data/rows.npy"), 0)

    coordinator = hub.start(shlex.split(*setting("fedsc-coordinator", "ExecStart")))
    until(lambda: hub.says("Listening on", coordinator))
    invitation = str(tmp_path / "north.invitation")
    admin = {"FEDSC_CREDENTIAL": "/var/lib/fedsc-coordinator/admin.credential"}
    hub.run(["fedsc", "site", "invite", "north", "--file", invitation], admin)
    site.run(["fedsc", "site", "join", invitation, "--state", "/var/lib/fedsc-agent"])
    agent = site.start(shlex.split(*setting("fedsc-agent", "ExecStart")))
    until(lambda: site.says("Connected to", agent))

    assert not hub.strays() + site.strays()
    assert tomllib.loads((FOLDER / "agent.toml").read_text())["site"]["out"] in setting(
        "fedsc-agent", "ReadWritePaths"
    )
    for process in (agent, coordinator):
        process.terminate()
        assert process.wait(PATIENCE) == 0
