"""What 0.1 stored opens with today's code."""

import json

import pytest

from tests.compatibility.release import CLUSTERINGS, FIXTURES, agreement, column, lost
from tests.system.consortium import Processes, until

MODELS = sorted(path.stem for path in (FIXTURES / "models").glob("*.csv"))


def shown(name):
    return json.loads((FIXTURES / "shown" / f"{name}.json").read_text())


def assert_predicts_as(command, model, name, folder):
    command("predict", model, "new.csv", "--out", "predicted.csv")
    expected, found = FIXTURES / "models" / f"{name}.csv", folder / "predicted.csv"
    assert found.read_text().splitlines()[0] == expected.read_text().splitlines()[0]
    for header in expected.read_text().splitlines()[0].split(","):
        # Another processor may round a confidence's last digit the other way.
        old, new = column(expected, header), column(found, header)
        if header == "confidence":
            old, new = pytest.approx(list(map(float, old)), abs=0.0011), list(map(float, new))
        assert new == old, header


@pytest.fixture
def fedsc(stored):
    with Processes(stored) as processes:
        processes.environment["FEDSC_CONFIG"] = "config.toml"
        yield processes


def serve(fedsc, state):
    return "--coordinator", fedsc.coordinator("--insecure", state=state).route.address, "--insecure"


def start_agent(fedsc, site, *flags):
    own = ("--name", site, "--state", site, "--data", f"{site}.csv", "--out", f"out/{site}")
    fedsc.start(site, "site", "run", *own, *flags)


def await_labels(fedsc, site, job):
    path = fedsc.folder / "out" / site / f"{job}.labels.csv"
    until(lambda: path.exists() or fedsc[site].poll() is not None, path)
    assert path.exists(), fedsc.log(site)
    return path


@pytest.mark.parametrize("name", MODELS)
def test_a_model_predicts_what_it_predicted(stored, command, name):
    if name.endswith(".safetensors"):
        pytest.importorskip("torch")
    assert_predicts_as(command, f"models/{name}", name, stored)


@pytest.mark.parametrize("source", ["hub", "backup.zip"])
def test_a_coordinators_state_has_its_jobs_results_and_audit_log(stored, fedsc, command, source):
    state = stored / "hub"
    if source == "backup.zip":
        command("restore", source, "--state", state := stored / "restored")
    reach = serve(fedsc, state)
    for job in (*CLUSTERINGS, "trained", "waiting"):
        old = shown(job)
        for site in old["sites"]:
            del site["note"]  # words for people, which depend on who has been online
        assert lost(old, json.loads(command("job", "show", job, "--json", *reach))) == []

    command("job", "export", "plain", "--out", "again", *reach)
    assert_predicts_as(command, "again/global.model", "global.model", stored)
    old = json.loads((stored / "export" / "manifest.json").read_text())
    new = json.loads((stored / "again" / "manifest.json").read_text())
    assert old.keys() <= new.keys() and old["files"].keys() <= new["files"].keys()
    for table in (stored / "export").glob("*.csv"):
        for header in table.read_text().splitlines()[0].split(","):
            assert column(stored / "again" / table.name, header) == column(table, header), table.name
    command("job", "export", "trained", "--out", "classifier", *reach)
    assert json.loads((stored / "classifier" / "report.json").read_text())["accuracy"] == pytest.approx(
        shown("trained")["progress"]["accuracy"]
    )

    assert (state / "audit.jsonl").read_text().startswith((FIXTURES / "hub" / "audit.jsonl").read_text())
    command("audit", "verify", state)


def test_a_waiting_job_ends_and_stored_summaries_are_reclustered(stored, fedsc, command):
    reach = serve(fedsc, stored / "hub")
    start_agent(fedsc, "north", *reach)
    start_agent(fedsc, "east", "--seed", 1, *reach)
    assert agreement({site: await_labels(fedsc, site, "waiting") for site in ("north", "east")}) > 0.95
    for job in CLUSTERINGS:
        command("job", "recluster", job, "--as", f"{job}-2", "--clusters", 2, *reach)
    for job in CLUSTERINGS:
        command("job", "wait", f"{job}-2", *reach)
        assert set(column(await_labels(fedsc, "north", f"{job}-2"), "label")) == {"0", "1"}
    assert "state was lost" not in fedsc.log("north")


def test_a_finished_jobs_clusters_are_split_merged_and_named(stored, fedsc, command):
    reach = serve(fedsc, stored / "hub")
    start_agent(fedsc, "north", *reach)
    (stored / "names.csv").write_text("0,first\n")
    for job in ("plain", "paper"):
        command("job", "recluster", job, "--as", f"{job}-named", "--names", "names.csv", *reach)
        command("job", "recluster", job, "--as", f"{job}-2", "--split", 0, "--merge", "1,2", *reach)
    for job in ("plain", "paper"):
        command("job", "wait", f"{job}-2", *reach)
        named, changed = (await_labels(fedsc, "north", f"{job}-{end}") for end in ("named", 2))
        assert agreement({"north": named}) > 0.95 and set(column(named, "name")) == {"first", ""}
        moves = set(zip(column(named, "label"), column(changed, "label"), strict=True))
        assert {("1", "1"), ("2", "1")} < moves <= {("0", "0"), ("0", "3"), ("1", "1"), ("2", "1")}
        command("predict", f"out/north/{job}-named.model", "new.csv", "--out", "predicted.csv")
        assert column(stored / "predicted.csv", "label") == column(
            FIXTURES / "models" / f"{job}.model.csv", "label"
        )
    assert "Traceback" not in fedsc.log("north")


def test_unchanged_rows_get_the_saved_summary_and_spend_no_release(stored, fedsc, command):
    """The site has a new secret seed and no release left, so nothing but the saved bytes can pass."""

    def released():
        entries = map(json.loads, (stored / "north" / "audit.jsonl").read_text().splitlines())
        return {e["details"]["job"]: e["details"]["sha256"] for e in entries if e["event"] == "released"}

    def status(job):
        return json.loads(command("job", "show", job, "--json", *reach))["sites"][0]["status"]

    reach = serve(fedsc, stored / "another")
    start_agent(fedsc, "north", *reach)
    jobs = {f"{job}-again": terms for job, terms in CLUSTERINGS.items()} | {"fresh": ("--method", "kfed")}
    for job, terms in jobs.items():
        command("job", "create", job, "--clusters", 3, "--site", "north", *terms, *reach)
    for job in jobs:
        until(lambda job=job: status(job) not in (None, "summarising"), job)
    assert [status(job) for job in jobs] == ["labelled"] * len(CLUSTERINGS) + ["policy_budget"]
    digests = released()
    assert [digests[f"{job}-again"] for job in CLUSTERINGS] == [digests[job] for job in CLUSTERINGS]
    assert agreement({"north": stored / "out" / "north" / "plain-again.labels.csv"}) > 0.95

    ledger = command("site", "ledger", "--state", "north", "--policy", "policy.toml", "--json")
    assert lost(shown("ledger"), json.loads(ledger)) == []
    command("audit", "verify", "north")
