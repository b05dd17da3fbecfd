"""Sites, a firewall and a coordinator, each in a network namespace that the test makes."""

import os
import re
import shutil
import subprocess

import pytest

from tests.system.consortium import Processes, save_rows, until

HUB = "10.77.2.2:7443"
#: Seconds between pings: below and above the time for which the firewall remembers a connection.
SITES = {"chatty": 1, "quiet": 4}
IDLE_SECONDS = 2


class Network:
    def __init__(self, fedsc, inside):
        self.fedsc, self.inside = fedsc, inside

    def on_firewall(self, *command, text=None):
        run = subprocess.run([*self.inside["wall"], *command], input=text, text=True, capture_output=True)
        assert run.returncode == 0, run.stderr
        return run.stdout

    def rules(self, *rules):
        chain = "\n".join(["type filter hook forward priority 0;", *rules])
        self.on_firewall(
            "nft", "-f", "-", text=f"flush ruleset\ntable inet t {{\nchain c {{\n{chain}\n}}\n}}\n"
        )

    def dropped(self):
        return sum(map(int, re.findall(r"packets (\d+)", self.on_firewall("nft", "list", "ruleset"))))

    def operator(self, *arguments):
        return self.fedsc.run(*arguments, "--credential", "hub/admin.credential", inside=self.inside["hub"])

    def create(self, job):
        self.operator("job", "create", job, "--clusters", 3, "--sites", len(SITES))

    def expect_labels(self, job):
        """All jobs are on the same rows, so each must repeat the one that ran on a good network."""
        for site in SITES:
            out = self.fedsc.folder / site
            until((out / f"{job}.labels.csv").exists, f"the labels of {site}")
            assert (out / f"{job}.labels.csv").read_text() == (out / "calm.labels.csv").read_text()

    def retries(self, site):
        return self.fedsc.log(site).count("Trying again")


@pytest.fixture(scope="module")
def namespaces():
    if os.geteuid() or not (shutil.which("ip") and shutil.which("nft")):
        pytest.skip("network namespaces need root, iproute2 and nftables")
    names = {role: f"fedsc-{os.getpid()}-{role}" for role in ("site", "wall", "hub")}

    def ip(line):
        subprocess.run(["ip", *line.split()], check=True)

    try:
        for name in names.values():
            ip(f"netns add {name}")
            ip(f"-n {name} link set lo up")
        for net, role in enumerate(("site", "hub"), start=1):
            ip(f"-n {names[role]} link add out type veth peer name {role} netns {names['wall']}")
            for name, device, host in ((names[role], "out", 2), (names["wall"], role, 1)):
                ip(f"-n {name} address add 10.77.{net}.{host}/24 dev {device}")
                ip(f"-n {name} link set dev {device} gso_max_segs 1 up")  # Lose packets, not whole bursts.
            ip(f"-n {names[role]} route add default via 10.77.{net}.1")
        yield {role: ("ip", "netns", "exec", name) for role, name in names.items()}
    finally:
        for name in names.values():
            subprocess.run(["ip", "netns", "delete", name])


@pytest.fixture(scope="module")
def network(namespaces, tmp_path_factory):
    with Processes(tmp_path_factory.mktemp("network")) as fedsc:
        fedsc.environment["no_proxy"] = "*"
        network = Network(fedsc, namespaces)
        network.on_firewall("sh", "-c", "echo 1 > /proc/sys/net/ipv4/ip_forward")
        fedsc.start("hub", "coordinator", "--listen", HUB, "--state", "hub", inside=namespaces["hub"])
        fedsc.await_log("hub", "Listening")
        for seed, (site, keepalive) in enumerate(SITES.items()):
            network.operator("site", "invite", site)
            fedsc.run("site", "join", f"{site}.invitation", inside=namespaces["site"])
            data = save_rows(fedsc.folder / f"{site}.npy", seed, n_features=1000)
            flags = ("--name", site, "--data", data, "--out", site, "--keepalive", keepalive, "--no-report")
            fedsc.start(site, "site", "run", *flags, inside=namespaces["site"])
        network.create("calm")
        network.expect_labels("calm")
        yield network


def test_a_job_survives_a_partition(network):
    before = network.retries("chatty")
    network.rules("counter drop")
    network.create("parted")
    until(lambda: network.retries("chatty") > before, "the agent to notice")
    assert "waiting, 0 of 2" in network.operator("job", "show", "parted")
    network.rules()
    network.expect_labels("parted")


def test_a_job_survives_ten_percent_packet_loss(network):
    network.rules("numgen random mod 10 0 counter drop")
    network.create("lossy")
    network.expect_labels("lossy")
    assert network.dropped() > 0


def test_a_job_survives_a_firewall_that_forgets_idle_connections(network):
    network.rules("ct state established accept")  # First it learns the connections that are open.
    settings = "/proc/sys/net/netfilter/nf_conntrack_tcp"
    network.on_firewall("sh", "-c", f"echo {IDLE_SECONDS} > {settings}_timeout_established")
    network.create("learned")
    network.expect_labels("learned")
    network.on_firewall("sh", "-c", f"echo 0 > {settings}_loose")
    network.rules("ct state established accept", "tcp flags syn accept", "counter drop")
    before = network.retries("quiet")
    until(lambda: network.dropped() > 0, "the quiet site's connection to be forgotten")
    network.create("forgetful")
    network.expect_labels("forgetful")
    until(lambda: network.retries("quiet") > before, "the quiet site to reconnect")
