import json
import shutil
import socket
import tomllib
import urllib.request

import pytest
import yaml

from fedsc.wire.address import Address
from tests.deploy.machines import DEPLOY, ROOT, tool
from tests.system.consortium import free_port, save_rows, until

CHART = DEPLOY / "helm" / "fedsc"
DIGEST = "sha256:" + "0" * 64
COORDINATOR = {"image": {"repository": "fedsc"}, "coordinator": {"publicAddress": "hub.example.org"}}
AGENT = {
    "role": "agent",
    "image": {"repository": "fedsc"},
    "agent": {"invitationSecret": "north", "dataClaim": "rows", "data": ["/data/rows.npy"]},
}
OPTIONS = {
    "image": {"repository": "fedsc", "digest": DIGEST, "pullSecrets": ["pull"]},
    "state": {"storageClass": "fast"},
    "extraArgs": ["--memory=4G"],
    "files": {"policy.toml": "require_noise = true\n"},
    "envSecret": "proxy",
    "nodeSelector": {"disk": "ssd"},
    "tolerations": [{"operator": "Exists"}],
    "coordinator": {
        "publicAddress": "hub.example.org",
        "tlsSecret": "tls",
        "service": {"type": "LoadBalancer", "port": 443, "annotations": {"a": "b"}},
        "metricsFrom": [{"podSelector": {}}],
    },
    "agent": AGENT["agent"] | {"resultsClaim": "results"},
}
CASES = {
    "coordinator": COORDINATOR,
    "agent": AGENT,
    "coordinator-with-options": COORDINATOR | OPTIONS,
    "agent-with-options": AGENT | OPTIONS,
}


def template(values, check=True):
    return tool("helm", "template", "trial", CHART, "--values", "-", input=json.dumps(values), check=check)


def rendered(values):
    return {manifest["kind"]: manifest for manifest in yaml.safe_load_all(template(values).stdout)}


def pod_of(values):
    return rendered(values)["StatefulSet"]["spec"]["template"]["spec"]


def variables_of(container):
    return {variable["name"]: variable["value"] for variable in container["env"] if "value" in variable}


def test_the_chart_passes_lint_and_has_the_projects_version():
    assert "0 chart(s) failed" in tool("helm", "lint", "--strict", CHART).stdout
    version = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    assert yaml.safe_load((CHART / "Chart.yaml").read_text())["appVersion"] == version


def test_the_manifests_meet_the_schemas_of_kubernetes(tmp_path):
    text = "".join(template(values).stdout for values in CASES.values())
    (tmp_path / "all.yaml").write_text(text)
    done = tool("kubernetes-validate", "--strict", tmp_path / "all.yaml")
    assert done.stdout.count(" passed ") == len(list(yaml.safe_load_all(text)))


@pytest.mark.parametrize("values", CASES.values(), ids=CASES)
def test_pods_are_confined_and_whole(values):
    manifests = rendered(values)
    assert "Secret" not in manifests
    spec = manifests["StatefulSet"]["spec"]
    pod = spec["template"]["spec"]
    assert spec["replicas"] == 1
    assert pod["securityContext"]["runAsNonRoot"]
    assert f"USER {pod['securityContext']['runAsUser']}:" in (DEPLOY / "Dockerfile").read_text()
    assert pod["automountServiceAccountToken"] is pod["enableServiceLinks"] is False
    assert (
        manifests["NetworkPolicy"]["spec"]["podSelector"]["matchLabels"]
        == spec["template"]["metadata"]["labels"]
    )

    containers = pod["containers"] + pod.get("initContainers", [])
    mounted = {mount["name"] for container in containers for mount in container["volumeMounts"]}
    assert mounted == {volume["name"] for volume in pod["volumes"]} | {"state"}
    for container in containers:
        assert container["securityContext"] == {
            "allowPrivilegeEscalation": False,
            "readOnlyRootFilesystem": True,
            "capabilities": {"drop": ["ALL"]},
        }


def test_an_agent_accepts_no_connection():
    manifests = rendered(AGENT | OPTIONS)
    assert "Service" not in manifests
    assert manifests["NetworkPolicy"]["spec"]["policyTypes"] == ["Ingress"]
    assert "ingress" not in manifests["NetworkPolicy"]["spec"]


def test_an_agent_is_pointed_at_its_policy():
    assert rendered(AGENT | OPTIONS)["ConfigMap"]["data"] == OPTIONS["files"]
    (agent,) = pod_of(AGENT | OPTIONS)["containers"]
    (folder,) = (mount["mountPath"] for mount in agent["volumeMounts"] if mount["name"] == "files")
    assert variables_of(agent)["FEDSC_POLICY"] == f"{folder}/policy.toml"


def test_only_the_grpc_port_is_published_and_invitations_name_it():
    manifests = rendered(COORDINATOR | OPTIONS)
    template = manifests["StatefulSet"]["spec"]["template"]
    (container,) = template["spec"]["containers"]
    assert manifests["Service"]["spec"]["selector"] == template["metadata"]["labels"]
    assert [(p["port"], p["targetPort"]) for p in manifests["Service"]["spec"]["ports"]] == [(443, "grpc")]
    assert {"--public-address=hub.example.org:443", "--memory=4G"} <= set(container["args"])
    assert container["image"] == f"fedsc@{DIGEST}"


@pytest.mark.parametrize(
    ("values", "complaint"),
    [
        (COORDINATOR | {"image": {}}, "image.repository"),
        (COORDINATOR | {"coordinator": {}}, "coordinator.publicAddress"),
        (AGENT | {"agent": {"dataClaim": "rows"}}, "agent.invitationSecret"),
        (AGENT | {"agent": {"invitationSecret": "north"}}, "agent.dataClaim"),
        (AGENT | {"agent": AGENT["agent"] | {"invitation": "pasted"}}, "invitation"),
        (COORDINATOR | {"role": "both"}, "role"),
    ],
)
def test_wrong_values_are_refused(values, complaint):
    done = template(values, check=False)
    assert done.returncode != 0
    assert complaint in done.stderr


@pytest.mark.parametrize(
    ("limit", "flag"), [("6Gi", "2048M"), ("1.5Gi", "512M"), ("3G", "953M"), (3 << 30, "1024M")]
)
@pytest.mark.parametrize("values", [COORDINATOR, AGENT])
def test_the_working_memory_follows_the_containers_limit(values, limit, flag):
    (container,) = pod_of(values | {"resources": {"limits": {"memory": limit}}})["containers"]
    assert f"--memory={flag}" in container["args"]


def own_address():
    """As on a cluster of IPv6, if this machine has it."""
    try:
        socket.create_server(("::1", 0), family=socket.AF_INET6).close()
    except OSError:
        return "127.0.0.1"
    return "::1"


def test_the_commands_of_the_pods_enrol_a_site_and_pass_their_probes(machine, tmp_path):
    (coordinator,), site_pod = pod_of(COORDINATOR)["containers"], pod_of(AGENT)
    (join,), (agent,) = site_pod["initContainers"], site_pod["containers"]
    hub, site = machine("hub"), machine("site")
    for each, containers in ((hub, [coordinator]), (site, [join, agent])):
        for mount in (mount for container in containers for mount in container["volumeMounts"]):
            each.mount(tmp_path / f"{each.root.name}-{mount['name']}", mount["mountPath"])
    save_rows(site.path("/data/rows.npy"), 0)

    assert {"name": "POD_IP", "valueFrom": {"fieldRef": {"fieldPath": "status.podIP"}}} in coordinator["env"]
    metrics = Address(own_address(), free_port())
    args = [arg.replace("$(POD_IP)]:9464", f"{metrics.host}]:{metrics.port}") for arg in coordinator["args"]]
    serving = hub.start(["fedsc", *args], variables_of(coordinator))
    assert site.status(join["command"], variables_of(join)) != 0, "it started without an invitation"
    until(lambda: hub.says("Listening on", serving))
    probe = coordinator["readinessProbe"]["httpGet"]
    (port,) = (port["containerPort"] for port in coordinator["ports"] if port["name"] == probe["port"])
    # Off loopback, where a pod's metrics are, the same page comes over HTTPS.
    assert probe["scheme"] == "HTTPS"
    assert f"--metrics=[$(POD_IP)]:{port}" in coordinator["args"]
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with direct.open(f"http://{metrics}{probe['path']}") as answer:
        assert answer.status == 200

    hub.run(["fedsc", "site", "invite", "north"], variables_of(coordinator))
    invitation = shutil.move(hub.path("north.invitation"), site.path("/run/fedsc/invitation/invitation"))
    site.run(join["command"], variables_of(join))
    site.run(join["command"], variables_of(join))
    hub.run(["fedsc", "site", "invite", "south"], variables_of(coordinator))
    shutil.move(hub.path("south.invitation"), invitation)
    assert site.status(join["command"], variables_of(join)) == 2, "a refusal was swallowed"
    invitation.unlink()
    site.run(join["command"], variables_of(join))

    ready = agent["readinessProbe"]["exec"]["command"]
    assert site.status(ready) != 0
    running = site.start(["fedsc", *agent["args"]], variables_of(agent))
    until(lambda: site.says("Connected to", running))
    until(lambda: site.status(ready) == 0, "the agent's probe")
    assert not hub.strays() + site.strays()
