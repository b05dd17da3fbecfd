"""The dashboard and `job export`, on a real job in which every name that can be is hostile."""

import base64
import csv
import http.client
import json
import ssl

import numpy as np
import pytest
from typer.testing import CliRunner

from fedsc.errors import InputError
from fedsc.wire.address import Address
from fedsc_cli.main import app
from fedsc_server.dashboard import DashboardSettings
from tests.report.browser import in_browser, needs_browser
from tests.server.test_rounds import answer, reach, started
from tests.system.consortium import PATIENCE, Hub, free_port, in_thread, refusal, rows, run_agent

HOSTILE = ("<script>document.title='run'</script>", "=1+1")
FEATURES = (*HOSTILE, "gene")


@pytest.fixture(scope="module")
def hub(tmp_path_factory):
    folder, address = tmp_path_factory.mktemp("dashboard"), Address("127.0.0.1", free_port())
    with Hub(folder / "hub", secure=False, dashboard=DashboardSettings(address)) as hub:
        hub.pages, hub.folder = address, folder
        hub.create("étude", sites=("north", "süd"), features=FEATURES)
        agents = []
        for seed, site in enumerate(("north", "süd")):
            values = np.abs(rows(seed, n_features=3)) + 20 * np.tile(np.eye(3), (30, 1))
            (file := folder / f"{site}.csv").write_text(
                "\n".join(",".join(map(str, line)) for line in (FEATURES, *values))
            )
            agents.append(in_thread(run_agent, hub.route, site, folder / site, file))
        for agent in agents:
            agent.result(PATIENCE)
        hub.create("waiting", sites=("north", "absent"))
        yield hub


def get(address, path="/", method="GET", tls=None, **headers):
    kind, secure = (
        (http.client.HTTPSConnection, {"context": tls}) if tls else (http.client.HTTPConnection, {})
    )
    connection = kind(address.host, address.port, timeout=PATIENCE, **secure)
    connection.request(method, path, headers=headers)
    with connection.getresponse() as response:
        return response.status, response.read().decode(), response.headers


def fedsc(hub, *arguments):
    reach = ["--coordinator", str(hub.route.address), "--insecure"] if arguments[0] == "job" else []
    return CliRunner().invoke(app, [*map(str, arguments), *reach], catch_exceptions=False).output


def seen(hub, path):
    assert get(hub.pages, path)[0] == 200
    return in_browser(f"http://{hub.pages}{path}")


@needs_browser
def test_a_browser_goes_from_the_jobs_to_a_report_whose_names_stay_text(hub):
    start = seen(hub, "/")
    assert {"étude", "done", "waiting", "süd", "0 of 2 sites in"} <= set(start.texts)
    job, report = (link for link in start.sources if "tude" in link)
    assert "has its labels" in seen(hub, job).texts
    assert set(HOSTILE) <= set(seen(hub, report).texts)


@needs_browser
def test_a_training_job_shows_its_progress_and_its_curves_as_it_runs(hub):
    job = started(hub, "north")
    path = f"/jobs/{job.spec.name}"
    assert "0 of 3 rounds" in get(hub.pages, path)[1]
    assert "data:image" not in get(hub.pages, f"{path}/report")[1]
    answer(hub, job, "north", 1)
    reach(hub, job, 1)
    assert "1 of 3 rounds" in get(hub.pages, path)[1]
    report = seen(hub, f"{path}/report")
    assert "<script>, =1+1, b" in report.texts
    assert any(source.startswith("data:image") for source in report.sources)


def test_sites_and_jobs_cannot_have_hostile_names(hub):
    for name in HOSTILE:
        job = hub.show(hub.create("waiting", sites=("north", "absent")))
        assert refusal(hub.upload, job, name, b"x")[0] == "INVALID_ARGUMENT"
        job.spec.name = name
        assert refusal(hub.call, "CreateJob", job.spec)[0] == "INVALID_ARGUMENT"


def test_it_only_reads_and_only_for_this_machines_own_names(hub):
    assert "default-src 'none'" in get(hub.pages)[2]["Content-Security-Policy"]
    assert get(hub.pages, Host="localhost:9")[0] == 200
    assert get(hub.pages, Host=f"elsewhere.example:{hub.pages.port}")[0] == 403
    assert get(hub.pages, method="POST")[0] == 501
    for path in ("/jobs/%3Cscript%3E", "/jobs/waiting/report", "/../coordinator.db", "/jobs/%ff%00"):
        status, page, _ = get(hub.pages, path)
        assert status == 404 and "See all jobs" in page and page.count("<script>") == 1


def test_off_loopback_it_needs_tls_and_the_token(tmp_path):
    assert DashboardSettings(Address("0.0.0.0", 1)).protected
    settings = DashboardSettings(address := Address("127.0.0.1", free_port()), always_tls=True)
    with pytest.raises(InputError, match="--insecure"):
        Hub(tmp_path, secure=False, dashboard=settings)
    with Hub(tmp_path, dashboard=settings) as hub:
        tls = ssl.create_default_context(cadata=hub.route.credential.ca)
        token = (tmp_path / "dashboard.token").read_text().strip()
        assert (tmp_path / "dashboard.token").stat().st_mode & 0o777 == 0o600
        basic = base64.b64encode(f"me:{token}".encode()).decode()
        for given, status in (
            ("", 401),
            (f"Bearer {token}x", 401),
            ("Basic é", 401),
            (f"Bearer {token}", 200),
            (f"Basic {basic}", 200),
        ):
            assert get(address, tls=tls, Authorization=given)[0] == status
        with pytest.raises(ConnectionError):
            get(address, Authorization=f"Bearer {token}")


def test_the_export_has_a_model_that_labels_rows_and_tables_that_run_nothing(hub, tmp_path):
    fedsc(hub, "job", "export", "étude", "--out", tmp_path)
    assert json.loads((tmp_path / "manifest.json").read_text())["sites"] == ["north", "süd"]
    assert "'=1+1" in [line[0] for line in csv.reader((tmp_path / "centres.csv").read_text().splitlines())]
    new = tmp_path / "new.csv"
    fedsc(hub, "predict", tmp_path / "global.model", hub.folder / "north.csv", "--out", new)
    assert len({line.split(",")[1] for line in new.read_text().splitlines()[1:]}) == 3
    with pytest.raises(InputError, match="no result to export"):
        fedsc(hub, "job", "export", "waiting", "--out", tmp_path / "none")
    assert not (tmp_path / "none").exists()


def test_epsilon_reaches_the_job_and_its_description(hub):
    fedsc(hub, "job", "create", "noised", "--clusters", 2, "--site", "other", "--epsilon", 2, "--delta", 1e-6)
    assert "epsilon 2, delta 1e-06" in fedsc(hub, "job", "show", "noised")
    for flags, words in (
        (("--delta", 1e-6), "--epsilon"),
        (("--epsilon", 0), "from 0.001"),
        (("--epsilon", 1, "--centre"), "centre"),
    ):
        with pytest.raises(InputError, match=words):
            fedsc(hub, "job", "create", "faulty", "--clusters", 2, "--sites", 1, *flags)
